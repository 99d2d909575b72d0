//! Finds Clang and asks it for each tool's settings.
