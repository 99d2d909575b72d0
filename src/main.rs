//! The `offcc` binary.

fn main() {}
