//! Links device code across objects and archives.
