//! A target is stored as text, so whatever is accepted must read back the same.

#![no_main]

use superagent_core::SshTarget;

libfuzzer_sys::fuzz_target!(|written: &str| {
    let Ok(target) = written.parse::<SshTarget>() else { return };
    assert!(target.root.is_absolute() && !target.machine().starts_with('-'));
    assert_eq!(target.to_string().parse(), Ok(target));
});
