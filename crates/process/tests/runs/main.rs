//! Runs of real processes. This binary also plays the shim, the launcher, and two programs that macOS
//! lacks: `setsid` and `flock`.

#![allow(clippy::unwrap_used)]

/// Lists the named functions as the tests of their module.
macro_rules! tests {
    ($($test:ident),* $(,)? $(; only on Linux: $($linux_test:ident),* $(,)?)?) => {
        pub fn tests() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().trim_start_matches("runs::");
            let trial = |name: &str, test: fn()| {
                libtest_mimic::Trial::test(format!("{module}::{name}"), move || {
                    test();
                    Ok(())
                })
            };
            vec![
                $(trial(stringify!($test), $test),)*
                $($(trial(stringify!($linux_test), $linux_test).with_ignored_flag(cfg!(not(target_os = "linux"))),)*)?
            ]
        }
    };
}

mod cleanup;
mod crashes;
mod fixture;
mod launching;
mod records;
mod stopping;

use std::fs::File;
use std::io::stdin;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use libtest_mimic::Arguments;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["as-shim", dir] => rlctl_process::run_shim(Path::new(dir)),
        ["as-launcher", root] => crashes::launcher(Path::new(root)),
        ["as-setsid", program, ref args @ ..] => {
            nix::unistd::setsid().unwrap();
            panic!("cannot run {program}: {}", Command::new(program).args(args).exec())
        }
        // The lock lasts for as long as any process has the file on stdin open.
        ["as-flock"] => {
            File::from(stdin().as_fd().try_clone_to_owned().unwrap()).lock().unwrap();
            ExitCode::SUCCESS
        }
        _ => {
            let tests = [
                cleanup::tests(),
                crashes::tests(),
                launching::tests(),
                records::tests(),
                stopping::tests(),
            ];
            libtest_mimic::run(&Arguments::from_args(), tests.into_iter().flatten().collect())
                .exit_code()
        }
    }
}
