//! A case of `micro` as a C program. `tests.txt` has what each test does, and must follow the agent.

use std::collections::BTreeSet;

use slowhound_model::finding::Finding;
use slowhound_model::job::Case;
use slowhound_model::suite::MICRO;

const TESTS: &str = include_str!("tests.txt");

/// By what a program has in it.
const HEADERS: [(&str, &str); 22] = [
    ("O_", "fcntl.h"),
    ("AT_", "fcntl.h"),
    ("splice(", "fcntl.h"),
    ("memset(", "string.h"),
    ("SYS_", "sys/syscall.h"),
    ("pthread_", "pthread.h"),
    ("sched_", "sched.h"),
    ("SIG", "signal.h"),
    ("stack_t", "signal.h"),
    ("wait(NULL)", "sys/wait.h"),
    ("statx", "sys/stat.h"),
    ("mkdir(", "sys/stat.h"),
    ("chmod(", "sys/stat.h"),
    ("futimens(", "sys/stat.h"),
    ("FUTEX_", "linux/futex.h"),
    ("IORING_", "linux/io_uring.h"),
    ("eventfd(", "sys/eventfd.h"),
    ("epoll_", "sys/epoll.h"),
    ("AF_", "sys/socket.h"),
    ("sockaddr_in", "netinet/in.h"),
    ("TCP_", "netinet/tcp.h"),
    ("RLIMIT_", "sys/resource.h"),
];

/// A test's lines, by the letter that starts them.
struct Test(Vec<(&'static str, &'static str)>);

impl Test {
    fn named(name: &str) -> Option<Self> {
        let start = TESTS.lines().position(|line| line.strip_prefix("== ") == Some(name))?;
        let own = TESTS.lines().skip(start + 1).take_while(|line| !line.is_empty());
        let mut lines = Vec::new();
        for (kind, code) in own.filter_map(|line| line.split_once(' ')) {
            match kind {
                "<" => lines.extend(Self::named(code)?.0),
                _ => lines.push((kind, code)),
            }
        }
        Some(Self(lines))
    }

    fn lines(&self, kind: &str, depth: usize) -> String {
        let own = self.0.iter().filter(|it| it.0 == kind);
        own.map(|it| format!("{}{}\n", "\t".repeat(depth), it.1)).collect()
    }
}

pub fn reproducer_of(finding: &Finding) -> Option<String> {
    finding.shown.result().and_then(|_| reproducer(&finding.case, finding.machine.nr_cpu))
}

/// None for another suite's case.
pub fn reproducer(case: &Case, nr_cpu: u64) -> Option<String> {
    let name = case.params.text("test").filter(|_| case.suite == MICRO)?;
    let (test, tasks) = (Test::named(name)?, case.params.tasks("nr_task", nr_cpu).unwrap_or(1));
    let seconds = case.params.time("runtime").map_or(0.1, |it| it.as_secs_f64());
    let (globals, setup, turn) = (test.lines("g", 0), test.lines("s", 1), test.lines("l", 4));
    // As in the agent, a task that copies its address space gets few mappings.
    let growth = if ["fork", "exec"].contains(&name) { "if (round % 4 == 0)\n\t\t\t" } else { "" };
    let parity = if growth.is_empty() { "round" } else { "round / 4" };
    let first = test.lines("m", 1);
    let main = match (tasks, case.params.text("mode")) {
        (1, _) => format!("\tdouble rate;\n{first}\ttask(&rate);\n\tprintf(\"%f\\n\", rate);\n"),
        (_, mode) => {
            let (ids, start, end) = match mode {
                Some("thread") => (
                    format!("\tpthread_t ids[{tasks}];\n"),
                    "pthread_create(&ids[i], NULL, task, &rates[i]);",
                    "pthread_join(ids[i], NULL);",
                ),
                _ => (
                    String::new(),
                    "if (!OK(fork()))\n\t\t\t_exit(!task(&rates[i]));",
                    "wait(NULL);",
                ),
            };
            format!(
                "\tdouble sum = 0, *rates = mmap(NULL, 8 * {tasks}, PROT_READ | PROT_WRITE,\n\
                 \t\t\t\t      MAP_SHARED | MAP_ANON, -1, 0);\n{ids}{first}\
                 \tfor (int i = 0; i < {tasks}; i++)\n\t\t{start}\n\
                 \tfor (int i = 0; i < {tasks}; i++)\n\t\t{end}\n\
                 \tfor (int i = 0; i < {tasks}; i++)\n\t\tsum += rates[i];\n\
                 \tprintf(\"%f\\n\", sum);\n"
            )
        }
    };
    let signature = if first.contains("argc") { "int argc, char **argv" } else { "void" };
    let (before, after) = (test.lines("b", 2), test.lines("a", 2));
    let code = format!(
        "#define OK(x) ({{ long r_ = (long)(x); if (r_ == -1) err(1, #x); r_; }})\n{globals}\n\
         static double now(void)\n{{\n\tstruct timespec t;\n\tclock_gettime(CLOCK_MONOTONIC, &t);\n\
         \treturn t.tv_sec + t.tv_nsec / 1e9;\n}}\n\n\
         static void *task(void *rate)\n{{\n{setup}\tdouble done = 0, time = 0;\n\
         \tfor (int round = 1, spare[2]; round <= 64; round++) {{\n\
         \t\t/* Costs have steps in the number of mappings, so that grows. */\n\
         \t\t{growth}mmap(NULL, 65536, {parity} % 2, MAP_PRIVATE | MAP_ANON, -1, 0);\n\
         \t\t/* That keeps RCU busy on some kernels, and this on all. */\n\
         \t\tOK(pipe(spare)), close(spare[0]), close(spare[1]);\n{before}\
         \t\tdouble start = now() - time;\n\
         \t\tfor (; time < round * {seconds} / 64.0; time = now() - start)\n\
         \t\t\tfor (int n = 1 + done / 128; n > 0; n--, done++) {{\n{turn}\t\t\t}}\n{after}\t}}\n\
         {}\t*(double *)rate = done / time;\n\treturn rate;\n}}\n\n\
         int main({signature})\n{{\n{main}}}\n",
        test.lines("e", 1)
    );
    let mut headers =
        BTreeSet::from(["err.h", "stdio.h", "stdlib.h", "sys/mman.h", "time.h", "unistd.h"]);
    headers.extend(HEADERS.iter().filter(|it| code.contains(it.0)).map(|it| it.1));
    headers.extend(test.0.iter().filter(|it| it.0 == "h").map(|it| it.1));
    let includes = String::from_iter(headers.iter().map(|it| format!("#include <{it}>\n")));
    Some(format!(
        "/* Prints operations a second. Run it in an empty directory on tmpfs:\n \
         * cc -O2 -pthread -o {name} {name}.c && ./{name} */\n#define _GNU_SOURCE\n{includes}{code}"
    ))
}
