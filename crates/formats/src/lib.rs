//! Readers and writers for GPU code containers.
