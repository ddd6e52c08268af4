//! Frit: a hermetic build and test runner. See `docs/architecture.md` for the order of the modules.

mod results;
