//! One spelling for each choice, shared by flags, plan files and messages.

use crate::rejection::excerpt;

/// A name that is none of an option's choices.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{given} is not one of {choices}")]
pub struct UnknownName {
    given: String,
    choices: String,
}

impl UnknownName {
    pub(crate) fn new(given: &str, choices: &[&str]) -> Self {
        Self { given: excerpt(given), choices: choices.join(", ") }
    }
}

macro_rules! named_choices {
    ($choice:ident { $($variant:ident => $name:literal),+ $(,)? }) => {
        impl $choice {
            /// The name of every choice.
            pub const NAMES: &[&str] = &[$($name),+];

            /// The name that flags and plan files use.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }
        }

        impl std::str::FromStr for $choice {
            type Err = $crate::UnknownName;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                match name {
                    $($name => Ok(Self::$variant),)+
                    _ => Err($crate::UnknownName::new(name, Self::NAMES)),
                }
            }
        }

        impl std::fmt::Display for $choice {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use named_choices;
