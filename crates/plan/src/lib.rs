//! Turns a command line into actions and jobs.
