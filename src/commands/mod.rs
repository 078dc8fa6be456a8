pub mod consume;
pub mod key;
pub mod lake;
pub mod plan;
pub mod produce;
