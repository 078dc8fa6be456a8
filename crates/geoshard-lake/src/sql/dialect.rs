//! The dialects of SQL that are tried, and the tokens of a text in one.

use sqlparser::dialect::{
    BigQueryDialect, DatabricksDialect, Dialect, DuckDbDialect, GenericDialect, PostgreSqlDialect,
    SnowflakeDialect,
};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

/// The dialect to try first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Flavour {
    DuckDb,
    Generic,
    Postgres,
    BigQuery,
    Snowflake,
    Databricks,
}

impl Flavour {
    pub(super) const ALL: [Self; 6] = [
        Self::DuckDb,
        Self::Generic,
        Self::Postgres,
        Self::BigQuery,
        Self::Snowflake,
        Self::Databricks,
    ];

    pub(super) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::DuckDb => &DuckDbDialect,
            Self::Generic => &GenericDialect,
            Self::Postgres => &PostgreSqlDialect {},
            Self::BigQuery => &BigQueryDialect,
            Self::Snowflake => &SnowflakeDialect,
            Self::Databricks => &DatabricksDialect,
        }
    }
}

pub(super) fn keyword(token: &TokenWithSpan) -> Keyword {
    if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
}

pub(super) fn tokens(text: &str, dialect: &dyn Dialect) -> Result<Vec<TokenWithSpan>, String> {
    let mut tokens =
        Tokenizer::new(dialect, text).tokenize_with_location().map_err(|error| error.message)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}
