//! Links debug builds at a fixed address on Linux.
//!
//! The tests start this binary thousands of times, and relocating it is most of each start.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let env_is = |name, expected| std::env::var(name).is_ok_and(|actual| actual == expected);
    if env_is("PROFILE", "debug")
        && env_is("CARGO_CFG_TARGET_OS", "linux")
        && env_is("CARGO_CFG_TARGET_ENV", "gnu")
    {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
