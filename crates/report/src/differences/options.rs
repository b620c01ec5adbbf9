//! Which of the options that differ between two configs touch some functions. A package comes without
//! its source, so this goes by names.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use slowhound_model::text::{self, pattern};

/// They change how all code is compiled, entered or preempted.
const THROUGHOUT: &str = "HZ SMP PREEMPT PREEMPT_NONE PREEMPT_VOLUNTARY PREEMPT_LAZY PREEMPT_RT \
    PREEMPT_DYNAMIC NO_HZ_FULL CC_OPTIMIZE_FOR_SIZE LTO_CLANG CFI CFI_CLANG X86_KERNEL_IBT \
    STACKPROTECTOR STACKPROTECTOR_STRONG INIT_STACK_ALL_ZERO INIT_STACK_ALL_PATTERN ZERO_CALL_USED_REGS \
    FORTIFY_SOURCE FUNCTION_TRACER FRAME_POINTER JUMP_LABEL PARAVIRT_XXL KASAN KCSAN KCOV UBSAN \
    DEBUG_VM RETPOLINE RETHUNK SLS PAGE_TABLE_ISOLATION CALL_DEPTH_TRACKING FUNCTION_ALIGNMENT";

/// Options, and the functions that they add or lengthen but that do not have their name.
const TOUCHED: [(&str, &str); 30] = [
    (
        "HARDENED_USERCOPY*",
        "*check_object_size* *check_heap_object check_stack_object *virt_addr_valid",
    ),
    ("INIT_ON_ALLOC_DEFAULT_ON INIT_ON_FREE_DEFAULT_ON", "clear_page* *memset* kernel_init_pages"),
    (
        "SLAB_FREELIST_* RANDOM_KMALLOC_CACHES SLAB_BUCKETS SLUB_* KFENCE",
        "*kmem_cache_* *kmalloc* kfree *slab_*",
    ),
    ("MEM_ALLOC_PROFILING*", "*alloc_tag* *kmem_cache_alloc* *alloc_pages*"),
    ("MEMCG MEMCG_*", "*mem_cgroup* *memcg* *obj_cgroup* *objcg* *obj_stock* page_counter_*"),
    ("DEBUG_LIST LIST_HARDENED", "__list_*_valid*"),
    ("PER_VMA_LOCK", "lock_vma_under_rcu *vma_start_* *vma_lock*"),
    ("TRANSPARENT_HUGEPAGE*", "*huge* *thp_*"),
    ("LRU_GEN*", "*lru_gen*"),
    ("NUMA NUMA_BALANCING*", "*numa* *mpol* *_policy policy_node*"),
    ("PAGE_TABLE_CHECK*", "*page_table_check*"),
    ("PAGE_POISONING DEBUG_PAGEALLOC", "*poison_pages *kernel_map_pages"),
    ("RANDOMIZE_KSTACK_OFFSET*", "do_syscall_64"),
    ("PAGE_TABLE_ISOLATION", "entry_SYSCALL_64* error_entry *restore_regs* switch_mm_irqs_off"),
    ("RETPOLINE", "__x86_indirect_*"),
    ("RETHUNK UNRET_ENTRY SRSO ITS", "*return_thunk srso_* *untrain_ret*"),
    ("SPECTRE_BHI", "clear_bhb_loop x64_sys_call"),
    ("AUDIT AUDITSYSCALL", "*audit_*"),
    ("SECURITY LSM", "security_*"),
    ("SECURITY_APPARMOR", "aa_*"),
    ("SECURITY_SELINUX", "avc_*"),
    ("SECURITY_LANDLOCK", "hook_file_*"),
    ("FSNOTIFY FANOTIFY* INOTIFY_USER", "*fsnotify*"),
    (
        "FAIR_GROUP_SCHED CFS_BANDWIDTH CGROUP_SCHED",
        "update_cfs_group reweight_entity *cfs_rq_runtime* update_load_avg",
    ),
    ("SCHED_CLASS_EXT", "*scx*"),
    ("SCHEDSTATS SCHED_INFO", "*update_stats_* sched_info_*"),
    (
        "IRQ_TIME_ACCOUNTING VIRT_CPU_ACCOUNTING_GEN CONTEXT_TRACKING*",
        "irqtime_* vtime_* *ct_user_* ct_kernel_*",
    ),
    (
        "PREEMPT PREEMPT_DYNAMIC PREEMPT_RCU PREEMPT_VOLUNTARY DEBUG_PREEMPT",
        "*preempt* __rcu_read_* *cond_resched* rcu_all_qs",
    ),
    ("PARAVIRT_SPINLOCKS DEBUG_SPINLOCK UNINLINE_SPIN_UNLOCK", "*_spin_*lock*"),
    ("LOCKDEP PROVE_LOCKING LOCK_STAT", "*lock_acquire* lock_release* lock_is_held*"),
];

/// Kconfig sets these by what the architecture and the toolchain can do.
const DERIVED: [&str; 10] = [
    "HAVE_",
    "ARCH_",
    "CC_HAS_",
    "AS_",
    "LD_",
    "GCC_VERSION",
    "CC_VERSION",
    "GENERIC_",
    "PAHOLE_",
    "TOOLS_",
];

#[derive(Debug, Serialize)]
pub struct OptionChange {
    pub name: String,
    pub base: String,
    pub head: String,
    /// Empty for one that acts throughout the kernel.
    pub functions: Vec<String>,
    #[serde(skip)]
    is_throughout: bool,
}

impl OptionChange {
    pub fn is_relevant(&self) -> bool {
        self.is_throughout || !self.functions.is_empty()
    }
}

/// Each as it is written, with its value. Linux 6.9 put `MITIGATION_` before several names.
fn options_in(config: &str) -> BTreeMap<&str, (&str, &str)> {
    let option = |line| {
        let (written, value) = str::strip_prefix(line, "CONFIG_")?.split_once('=')?;
        let renamed = written.strip_prefix("MITIGATION_");
        let old = written.strip_prefix("CPU_").filter(|it| it.ends_with("_ENTRY") || *it == "SRSO");
        Some((renamed.or(old).unwrap_or(written), (written, str::trim(value))))
    };
    config.lines().filter_map(option).collect()
}

fn touches(option: &str, function: &str) -> bool {
    let matches =
        |patterns: &str, name: &str| patterns.split(' ').any(|it| pattern::matches(it, name));
    // The compiler and a module add to a function's name.
    let function = function.split(['.', '[', ' ']).next().unwrap_or(function);
    let stem = option.strip_prefix("SECURITY_").or(option.strip_suffix("_FS")).unwrap_or(option);
    format!("_{function}_").contains(&format!("_{}_", stem.to_lowercase()))
        || TOUCHED.iter().any(|it| matches(it.0, option) && matches(it.1, function))
}

/// Those that touch functions come first.
pub fn changes(base: &str, head: &str, functions: &[String]) -> Vec<OptionChange> {
    let (base, head) = (options_in(base), options_in(head));
    let change = |&name: &&str| {
        let [before, after] = [&base, &head].map(|it| it.get(name).map_or("n", |it| it.1));
        (before != after && !DERIVED.iter().any(|it| name.starts_with(it))).then_some(())?;
        let mut seen = BTreeSet::new();
        let touched = functions.iter().filter(|it| touches(name, it) && seen.insert(*it));
        Some(OptionChange {
            name: text::short_line(
                &format!("CONFIG_{}", head.get(name).or(base.get(name))?.0),
                100,
            ),
            base: text::short_line(before, 60),
            head: text::short_line(after, 60),
            functions: touched.cloned().collect(),
            is_throughout: THROUGHOUT.split(' ').any(|it| it == name),
        })
    };
    let names = BTreeSet::from_iter(base.keys().chain(head.keys()));
    let mut changes = Vec::from_iter(names.into_iter().filter_map(change));
    changes.sort_by_key(|it| it.functions.is_empty());
    changes
}
