//! Runs a plan within the slots there are.
