//! Spooled samples, merged, filtered and aggregated.
