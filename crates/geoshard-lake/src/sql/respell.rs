//! Turns some dialects' spellings into ones that the parser knows.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::keyword;

/// `variables` are the names that the script has declared, which stand for values.
pub(super) fn respell(mut tokens: Vec<TokenWithSpan>, variables: &[String]) -> Vec<TokenWithSpan> {
    // For each open square bracket, whether it is that of `IN [...]`.
    let mut brackets = Vec::new();
    for at in 1..tokens.len() {
        let (follows_in, is_member) =
            (keyword(&tokens[at - 1]) == Keyword::IN, tokens[at - 1].token == Token::Period);
        let token = &mut tokens[at].token;
        match token {
            Token::Word(word)
                if !is_member
                    && variables.iter().any(|name| name.eq_ignore_ascii_case(&word.value)) =>
            {
                *token = Token::Placeholder("?".to_owned());
            }
            Token::LBracket => {
                brackets.push(follows_in);
                if follows_in {
                    *token = Token::LParen;
                }
            }
            Token::RBracket if brackets.pop() == Some(true) => *token = Token::RParen,
            _ => {}
        }
    }
    with_select(tokens)
}

/// Spells out the `SELECT *` of DuckDB's `FROM t WHERE ...`, since the parser stops before such a WHERE.
fn with_select(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::{ALL, EXCEPT, FROM, INTERSECT, SELECT, UNION, WITH};
    // For each open bracket: whether a query may start here, and where a FROM has started one.
    let (mut levels, mut bare) = (vec![(true, None)], Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let is_nested = levels.len() > 1;
        let Some((may_start, from)) = levels.last_mut() else { break };
        match (&token.token, keyword(token)) {
            (Token::LParen, _) => {
                let first = tokens.get(at + 1).map(keyword);
                levels.push((matches!(first, Some(FROM | WITH)), None));
            }
            (Token::RParen, _) if is_nested => bare.extend(levels.pop().and_then(|level| level.1)),
            (_, UNION | EXCEPT | INTERSECT) => {
                bare.extend(from.take());
                let mut next = tokens[at + 1..].iter().map(keyword).skip_while(|word| *word == ALL);
                *may_start = next.next() == Some(FROM);
            }
            (_, SELECT) => (*may_start, *from) = (false, None),
            (_, FROM) if *may_start => (*may_start, *from) = (false, Some(at)),
            _ => {}
        }
    }
    bare.extend(levels.into_iter().filter_map(|level| level.1));
    bare.sort_unstable();
    let mut tokens = tokens;
    for at in bare.into_iter().rev() {
        tokens.splice(at..at, [Token::make_keyword("SELECT"), Token::Mul].map(TokenWithSpan::wrap));
    }
    tokens
}
