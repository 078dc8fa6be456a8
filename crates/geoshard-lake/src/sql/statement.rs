//! Tells what kind of statement a text is, and parses the query in it.

use sqlparser::ast::Query;
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::definitions::Definitions;
use super::dialect::{Flavour, keyword, tokens};
use super::filter::Scan;
use super::{respell, scans};

pub(crate) const MOST_STATEMENT_BYTES: usize = 1 << 20;

/// A chain of operators is a tree as deep as it is long, and walks of it use the stack.
const MOST_OPERATORS: usize = 10_000;

/// Enough for a tree of that depth.
pub(crate) const STACK_BYTES: usize = 256 << 20;

/// Statements that start with one of these may hold a query.
const WRAPPERS: &str = "cache copy create declare explain export insert prepare summarize unload";

/// Statements that start with one of these have values, and any value may be a query in brackets.
const WITH_VALUES: &str = "assert call exec execute set";

const OTHERS: &str = "abort alter analyze attach begin checkpoint close cluster comment commit deallocate \
    delete desc describe detach discard do drop end fetch force get grant import install list listen \
    load lock merge move msck notify optimize pragma put refresh reindex release remove reset revoke rollback \
    savepoint show start truncate uncache unlisten unset update use vacuum";

pub(crate) enum Statement {
    /// It may read no table.
    Query(Vec<Scan>),
    View(String, Box<Query>),
    /// Their names, and what their first values read.
    Variables(Vec<String>, Vec<Scan>),
    Other,
}

/// The error is that of the first dialect, in words.
pub(crate) fn parse(
    text: &str,
    flavour: Flavour,
    definitions: &Definitions,
) -> Result<Statement, String> {
    if text.len() > MOST_STATEMENT_BYTES {
        return Err("it is over the limit of 1 MiB".to_owned());
    }
    // Where names are in backticks, double quotes hold text.
    let flavour = match flavour {
        Flavour::DuckDb | Flavour::Generic if text.contains('`') => Flavour::BigQuery,
        other => other,
    };
    parse_as(text, flavour.dialect(), definitions).or_else(|first| {
        let mut others = Flavour::ALL.into_iter().filter(|other| *other != flavour);
        others.find_map(|other| parse_as(text, other.dialect(), definitions).ok()).ok_or(first)
    })
}

fn parse_as(
    text: &str,
    dialect: &dyn Dialect,
    definitions: &Definitions,
) -> Result<Statement, String> {
    let first = text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    let is_in = |words: &str| words.split(' ').any(|word| word.eq_ignore_ascii_case(first));
    let may_hold_query = || {
        let mut brackets = text.split('(').skip(1).map(str::to_lowercase);
        brackets.any(|inside| inside.contains("select") || inside.contains("from"))
    };
    if is_in(OTHERS) || (is_in(WITH_VALUES) && !may_hold_query()) || text.starts_with(['\\', '.']) {
        return Ok(Statement::Other);
    }
    let mut tokens = tokens(text, dialect)?;
    let is_operator = |[before, token]: &&[TokenWithSpan; 2]| {
        use Token::*;
        let is_operand = matches!(token.token, Number(..) | SingleQuotedString(_) | Placeholder(_));
        !is_operand && !matches!(token.token, Comma | RParen) && before.token != Comma
    };
    if tokens.array_windows().filter(is_operator).count() > MOST_OPERATORS {
        return Err(format!("it is over the limit of {MOST_OPERATORS} names and operators"));
    }

    if is_in("declare") && !tokens.iter().any(|token| keyword(token) == Keyword::CURSOR) {
        let names = tokens.as_chunks().0.iter().enumerate().map_while(|(at, [before, name])| {
            (at == 0 || before.token == Token::Comma).then(|| name.token.to_string())
        });
        let scans = scans_of_values(&tokens, dialect, definitions)?;
        return Ok(Statement::Variables(names.collect(), scans));
    }
    if is_in(WITH_VALUES) {
        return Ok(Statement::Query(scans_of_values(&tokens, dialect, definitions)?));
    }

    // Engines differ most in what stands round a query, and none of that changes what is read.
    let (is_wrapped, mut view) = (is_in(WRAPPERS), None);
    if is_wrapped {
        let Some(start) = query_start(&tokens) else { return Ok(Statement::Other) };
        let lead = Vec::from_iter(tokens.drain(..start));
        let has = |wanted| lead.iter().any(|token| keyword(token) == wanted);
        let defines_code = [Keyword::FUNCTION, Keyword::PROCEDURE, Keyword::MACRO, Keyword::POLICY];
        if (has(Keyword::EXPLAIN) && !has(Keyword::ANALYZE)) || defines_code.into_iter().any(has) {
            return Ok(Statement::Other);
        }
        if let [.., TokenWithSpan { token: Token::Word(name), .. }, last] = &lead[..]
            && keyword(last) == Keyword::AS
            && has(Keyword::VIEW)
            && !has(Keyword::MATERIALIZED)
        {
            view = name.value.rsplit('.').next().map(str::to_lowercase);
        }
    }
    let tokens = respell::respell(tokens, &definitions.variables);
    let is_bracketed = tokens.first().is_some_and(|first| first.token == Token::LParen);
    let mut parser = Parser::new(dialect).with_tokens_with_locations(tokens);
    let query = parser.parse_query().map_err(in_words)?;
    let next = parser.peek_token_ref();
    let ends_wrapper = is_bracketed
        || next.token == Token::RParen
        || [Keyword::WITH, Keyword::ON, Keyword::RETURNING].contains(&keyword(next))
        || next.token.to_string().eq_ignore_ascii_case("to");
    if !(matches!(next.token, Token::EOF | Token::SemiColon) || (is_wrapped && ends_wrapper)) {
        let found: String = next.token.to_string().chars().take(40).collect();
        return Err(format!("Expected: the end of the statement, found: {found}"));
    }
    if let Some(name) = view {
        return Ok(Statement::View(name, query));
    }
    Ok(Statement::Query(scans::of(&query, &definitions.views)?))
}

fn in_words(error: ParserError) -> String {
    let reason = error.to_string().replace("sql parser error: ", "");
    reason.split(" at Line: ").next().unwrap_or_default().chars().take(120).collect()
}

/// What the queries in brackets read, as in `SET VARIABLE x = (SELECT ...) + (SELECT ...)`.
fn scans_of_values(
    mut tokens: &[TokenWithSpan],
    dialect: &dyn Dialect,
    definitions: &Definitions,
) -> Result<Vec<Scan>, String> {
    let opens_query = |[bracket, first]: &[TokenWithSpan; 2]| {
        bracket.token == Token::LParen
            && matches!(keyword(first), Keyword::SELECT | Keyword::WITH | Keyword::FROM)
    };
    let mut found = Vec::new();
    while let Some(start) = tokens.array_windows().position(opens_query) {
        let mut depth = 0;
        let last = tokens[start..].iter().position(|token| {
            depth +=
                i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
            depth == 0
        });
        let (own, rest) = tokens.split_at(last.map_or(tokens.len(), |last| start + last + 1));
        let own = respell::respell(own[start..].to_vec(), &definitions.variables);
        let query = Parser::new(dialect).with_tokens_with_locations(own).parse_query();
        found.extend(scans::of(&*query.map_err(in_words)?, &definitions.views)?);
        tokens = rest;
    }
    Ok(found)
}

/// Where the query starts in a statement such as `COPY (...)` or `CREATE TABLE ... AS ...`.
fn query_start(tokens: &[TokenWithSpan]) -> Option<usize> {
    let mut start = (1..tokens.len()).find(|&at| {
        let follows = |offset: usize| tokens.get(at + offset).map(keyword);
        match keyword(&tokens[at]) {
            Keyword::SELECT => true,
            Keyword::FROM => {
                tokens[at - 1].token == Token::LParen || keyword(&tokens[at - 1]) == Keyword::AS
            }
            Keyword::WITH => {
                let has_columns =
                    tokens.get(at + 2).is_some_and(|next| next.token == Token::LParen);
                follows(1) == Some(Keyword::RECURSIVE)
                    || (matches!(tokens.get(at + 1).map(|next| &next.token), Some(Token::Word(_)))
                        && (follows(2) == Some(Keyword::AS) || has_columns))
            }
            _ => false,
        }
    })?;
    while tokens[start - 1].token == Token::LParen && start > 1 {
        start -= 1;
    }
    Some(start)
}
