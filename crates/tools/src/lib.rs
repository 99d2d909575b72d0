//! Subcommands that pack, unpack and inspect GPU code.
