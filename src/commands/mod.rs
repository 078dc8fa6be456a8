pub mod assemble;
pub mod chunk;
pub mod consume;
pub mod dead_letters;
pub mod key;
pub mod lake;
pub mod plan;
pub mod produce;
