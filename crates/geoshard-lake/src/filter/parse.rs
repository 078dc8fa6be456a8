//! From SQL to a filter. What it cannot evaluate exactly, it refuses.

use arrow_schema::Fields;
use geoshard_io::sql_type;
use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator, Value};
use sqlparser::dialect::DuckDbDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::scalar::{Kind, Literal};
use super::{Filter, Orderings, kind_of};
use crate::LakeError;
use crate::column::Column;

/// The parser makes a chain of `AND` or `OR` a tree of that depth, and frees it by recursion.
const MOST_TERMS: usize = 1000;

const EQUAL: Orderings = Orderings([false, true, false]);
const AT_LEAST: Orderings = Orderings([false, true, true]);

type Parsed<T> = Result<T, String>;

impl Filter {
    pub(crate) fn parse(sql: &str, columns: &Fields) -> Result<Self, LakeError> {
        let parse = || {
            let mut parser =
                Parser::new(&DuckDbDialect).try_with_sql(sql).map_err(|error| error.to_string())?;
            let mut tokens = (0..)
                .map(|at| &parser.token_at(at).token)
                .take_while(|token| **token != Token::EOF);
            let is_operator = |token: &&Token| match token {
                Token::Word(word) => word.quote_style.is_none(),
                Token::Whitespace(_)
                | Token::Comma
                | Token::Minus
                | Token::Number(..)
                | Token::SingleQuotedString(_) => false,
                _ => true,
            };
            if tokens.by_ref().filter(is_operator).nth(4 * MOST_TERMS).is_some() {
                return Err(format!(
                    "it has more than about {MOST_TERMS} terms: list values with IN"
                ));
            }
            let condition = parser.parse_expr().map_err(|error| error.to_string())?;
            match parser.next_token().token {
                Token::EOF => Binder(columns).condition(&condition),
                extra => Err(format!("it goes on after its end, with {extra}")),
            }
        };
        parse().map_err(|reason: String| {
            LakeError::Option(format!(
                "`where=` is wrong: {}",
                reason.trim_start_matches("sql parser error: ")
            ))
        })
    }
}

struct Binder<'a>(&'a Fields);

fn negated_if(is_negated: bool, filter: Filter) -> Filter {
    if is_negated { Filter::Not(filter.into()) } else { filter }
}

fn unknown<T>(expr: &Expr) -> Parsed<T> {
    Err(format!(
        "it takes columns and constants with comparisons, IN, BETWEEN, IS NULL, AND, OR and NOT, but not {expr}"
    ))
}

impl Binder<'_> {
    fn condition(&self, expr: &Expr) -> Parsed<Filter> {
        Ok(match expr {
            Expr::Nested(inner) => self.condition(inner)?,
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
                negated_if(true, self.condition(expr)?)
            }
            Expr::BinaryOp { op: joiner @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let (mut terms, mut rest) = (Vec::new(), expr);
                while let Expr::BinaryOp { left, op, right } = rest
                    && op == joiner
                {
                    terms.push(self.condition(right)?);
                    rest = left;
                }
                terms.push(self.condition(rest)?);
                if *joiner == BinaryOperator::And { Filter::All(terms) } else { Filter::Any(terms) }
            }
            Expr::BinaryOp { left, op, right } => {
                let allowed = match op {
                    BinaryOperator::Eq => EQUAL,
                    BinaryOperator::NotEq => Orderings([true, false, true]),
                    BinaryOperator::Gt => Orderings([false, false, true]),
                    BinaryOperator::Lt => Orderings([true, false, false]),
                    BinaryOperator::GtEq => AT_LEAST,
                    BinaryOperator::LtEq => AT_LEAST.reversed(),
                    _ => return unknown(expr),
                };
                self.comparison(left, allowed, right)?
            }
            Expr::Between { expr, negated, low, high } => {
                let ends = vec![
                    self.comparison(expr, AT_LEAST, low)?,
                    self.comparison(high, AT_LEAST, expr)?,
                ];
                negated_if(*negated, Filter::All(ends))
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                let column = self.required_column(expr)?;
                let literals =
                    list.iter().map(|item| literal(item, &column)).collect::<Parsed<Vec<_>>>()?;
                let null = literals.iter().any(Option::is_none).then_some(Filter::Constant(None));
                let mut literals = Vec::from_iter(literals.into_iter().flatten());
                literals.sort_by(|a, b| a.scalar().compare(b.scalar()));
                negated_if(
                    *negated,
                    Filter::Any(null.into_iter().chain([Filter::In(column, literals)]).collect()),
                )
            }
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => negated_if(
                matches!(expr, Expr::IsNotNull(_)),
                Filter::IsNull(self.required_column(inner)?),
            ),
            Expr::Value(value) => match value.value {
                Value::Boolean(value) => Filter::Constant(Some(value)),
                Value::Null => Filter::Constant(None),
                _ => return unknown(expr),
            },
            _ => match self.required_column(expr)? {
                column if kind_of(&column) == Ok(Kind::Boolean) => {
                    Filter::Compare(column, EQUAL, Literal::Exact(1, false))
                }
                column => {
                    return Err(format!(
                        "column {:?} is not BOOLEAN, so compare it with something",
                        column.name
                    ));
                }
            },
        })
    }

    fn comparison(&self, left: &Expr, allowed: Orderings, right: &Expr) -> Parsed<Filter> {
        let (column, allowed, constant) = match (self.column(left)?, self.column(right)?) {
            (Some(left), Some(right)) if kind_of(&left)? == kind_of(&right)? => {
                return Ok(Filter::CompareColumns(left, allowed, right));
            }
            (Some(left), Some(right)) => {
                let [a, b] = [&left, &right]
                    .map(|column| format!("{:?} is {}", column.name, sql_type(&column.data_type)));
                return Err(format!("column {a} and {b}, so they cannot be compared"));
            }
            (Some(column), None) => (column, allowed, right),
            (None, Some(column)) => (column, allowed.reversed(), left),
            (None, None) if matches!(left, Expr::Value(_)) => {
                return Err(format!(
                    "{left} is compared with no column. A name has no quotes, or double ones"
                ));
            }
            (None, None) => return unknown(left),
        };
        Ok(literal(constant, &column)?
            .map_or(Filter::Constant(None), |literal| Filter::Compare(column, allowed, literal)))
    }

    /// `None` if it is not a name.
    fn column(&self, expr: &Expr) -> Parsed<Option<Column>> {
        let names = match expr {
            Expr::Nested(inner) => return self.column(inner),
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(names) => names,
            _ => return Ok(None),
        };
        let path = Vec::from_iter(names.iter().map(|name| name.value.as_str())).join(".");
        Column::find(self.0, &path)
            .map(Some)
            .map_err(|reason| format!("{reason}. Text goes in single quotes"))
    }

    fn required_column(&self, expr: &Expr) -> Parsed<Column> {
        self.column(expr)?.map_or_else(|| unknown(expr), Ok)
    }
}

/// A constant in the form of a column's values. `None` is null.
fn literal(expr: &Expr, column: &Column) -> Parsed<Option<Literal>> {
    let kind = kind_of(column)?;
    let is_number = matches!(kind, Kind::Exact(_) | Kind::Float | Kind::Double);
    let is_time = matches!(kind, Kind::Instant(_) | Kind::Time(_));
    let (sign, unsigned) = match expr {
        Expr::Nested(inner) => return literal(inner, column),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if is_number => ("-", &**expr),
        _ => ("", expr),
    };
    let value = match unsigned {
        Expr::Value(value) => &value.value,
        Expr::TypedString(typed) if is_time => &typed.value.value,
        Expr::TypedString(_) => &Value::Placeholder(String::new()),
        _ => return unknown(expr),
    };
    let text = match value {
        Value::Null => return Ok(None),
        Value::SingleQuotedString(text) => Some(text.clone()),
        Value::HexStringLiteral(digits) if kind == Kind::Bytes => Some(digits.clone()),
        Value::Number(digits, _) if is_number => Some(digits.to_string()),
        Value::Boolean(value) if kind == Kind::Boolean => Some(value.to_string()),
        _ => None,
    };
    text.and_then(|text| kind.parse(&format!("{sign}{text}"))).map(Some).ok_or_else(|| {
        let hint = if is_time || kind == Kind::Text {
            ". Text and ISO dates go in single quotes"
        } else {
            ""
        };
        format!(
            "column {:?} is {}, and {expr} is not{hint}",
            column.name,
            sql_type(&column.data_type)
        )
    })
}
