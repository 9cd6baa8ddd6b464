//! Runs of real processes. This binary also plays the shim and the launcher.
//!
//! The scripts rely on Linux: `/proc`, `setsid` and `flock`.

#![allow(clippy::unwrap_used)]

/// Lists the named functions as the tests of their module.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub fn tests() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().trim_start_matches("runs::");
            vec![$(libtest_mimic::Trial::test(format!("{module}::{}", stringify!($test)), || {
                $test();
                Ok(())
            })),*]
        }
    };
}

mod cleanup;
mod crashes;
mod fixture;
mod launching;
mod records;
mod stopping;

use std::path::Path;
use std::process::ExitCode;

use libtest_mimic::Arguments;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["as-shim", dir] => rlctl_process::run_shim(Path::new(dir)),
        ["as-launcher", root] => crashes::launcher(Path::new(root)),
        _ if cfg!(not(target_os = "linux")) => ExitCode::SUCCESS,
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
