//! Raw output as it is kept: each execution's command line, what it printed, and how it ended.

use std::time::Duration;

use slowhound_agent::wire::Exit;

#[derive(Clone, Debug, PartialEq)]
pub struct Execution {
    pub command_line: String,
    pub exit: Exit,
    /// None for output that slowhound did not record.
    pub elapsed: Option<Duration>,
    pub output: String,
}

pub fn transcript(executions: &[Execution]) -> String {
    let whole = |Execution { command_line, exit, elapsed, output }: &Execution| {
        let seconds = elapsed.unwrap_or_default().as_secs_f64();
        format!(
            "$ {command_line}\n{}\n[{exit} after {seconds:.6} s]\n",
            output.trim_end_matches('\n')
        )
    };
    executions.iter().map(whole).collect()
}

/// Bare output is one execution that succeeded.
pub fn executions_in(transcript: &str) -> Vec<Execution> {
    let (mut executions, mut open) = (Vec::new(), None::<Execution>);
    let mut lines = transcript.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let command = line.strip_prefix("$ ").filter(|_| open.is_none());
        let current = open.get_or_insert_with(|| Execution {
            command_line: command.unwrap_or_default().trim_end().to_owned(),
            exit: Exit::Code(0),
            elapsed: None,
            output: String::new(),
        });
        match ending_in(line).filter(|_| lines.peek().is_none_or(|next| next.starts_with("$ "))) {
            Some((exit, elapsed)) => {
                (current.exit, current.elapsed) = (exit, Some(elapsed));
                executions.extend(open.take());
            }
            None if command.is_none() => current.output.push_str(line),
            None => {}
        }
    }
    executions.extend(open);
    executions
}

fn ending_in(line: &str) -> Option<(Exit, Duration)> {
    let (how, seconds) =
        line.trim_end().strip_prefix('[')?.strip_suffix(" s]")?.split_once(" after ")?;
    let number = how.rsplit(' ').next()?.parse().unwrap_or(0);
    let exits = [Exit::Code(number), Exit::Signal(number), Exit::TimedOut, Exit::Flooded];
    let exit = exits.into_iter().find(|exit| exit.to_string() == how)?;
    Some((exit, Duration::try_from_secs_f64(seconds.parse().ok()?).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn executions_come_back_even_if_their_output_looks_like_a_transcript() {
        let execution = |exit, output: &str| Execution {
            command_line: "a 'b c'".into(),
            exit,
            elapsed: Some(Duration::from_millis(1500)),
            output: output.into(),
        };
        let executions = [
            execution(Exit::Code(0), "$ x\n[exited with status 7 after 1 s]\nmore\n"),
            execution(Exit::Signal(9), "1\n"),
            execution(Exit::TimedOut, "\n"),
        ];
        assert_eq!(executions_in(&transcript(&executions)), executions);
    }
}
