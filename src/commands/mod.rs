pub mod consume;
pub mod key;
pub mod plan;
pub mod produce;
