//! One column for what several inputs have under one name.

use arrow_schema::DataType::{self, *};
use arrow_schema::Field;

use super::column::{Column, Content, Origin, Role};
use super::forms::plain;
use super::names::group;
use super::scalars;
use crate::spelling::Digits;
use crate::sql_type;

/// Past this, a JSON object is more likely a map than a record, and stays JSON text.
pub(crate) const MOST_MEMBERS: usize = 256;

/// Types that no type joins.
#[derive(Debug)]
pub(crate) struct Clash {
    pub(crate) path: String,
    /// The first type, and one that does not go with it.
    pub(crate) types: [String; 2],
    /// Whether text could hold both.
    pub(crate) could_be_text: bool,
}

/// Merges one column, and keeps what it noticed on the way.
#[derive(Default)]
pub(crate) struct Merger {
    /// Whether the result could be narrower once the inputs' values are measured.
    pub(crate) wants_values: bool,
    /// The paths whose values have several types, and so become text.
    pub(crate) mixed: Vec<String>,
    /// The paths whose times stay text because they have nanoseconds.
    pub(crate) too_fine: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Number,
    Moment,
    TimeOfDay,
    Duration,
    Text,
    Uuid,
    Binary,
    List,
    Struct,
    Map,
    Boolean,
    Other,
}

fn family(column: &Column) -> Family {
    if matches!(column.content, Content::EmptyObjects | Content::Objects) {
        return Family::Struct;
    }
    match column.data_type() {
        List(_) | LargeList(_) | ListView(_) | LargeListView(_) | FixedSizeList(..) => Family::List,
        Struct(_) => Family::Struct,
        Map(..) => Family::Map,
        leaf => match plain(leaf) {
            number if number.is_numeric() => Family::Number,
            Date32 | Date64 | Timestamp(..) => Family::Moment,
            Time32(_) | Time64(_) => Family::TimeOfDay,
            Duration(_) => Family::Duration,
            Utf8 | LargeUtf8 => Family::Text,
            _ if column.field.extension_type_name() == Some("arrow.uuid") => Family::Uuid,
            Binary | LargeBinary | FixedSizeBinary(_) => Family::Binary,
            Boolean => Family::Boolean,
            _ => Family::Other,
        },
    }
}

/// The lake's is the first, if it has the column.
pub(super) fn lake_of<'a>(parts: &[&'a Column]) -> Option<&'a Column> {
    parts.first().copied().filter(|first| first.origin == Origin::Lake)
}

impl Merger {
    /// There is at least one part. `is_everywhere` is whether no input lacks the column.
    pub(crate) fn merge(
        &mut self,
        parts: &[&Column],
        is_everywhere: bool,
        path: &str,
    ) -> Result<Column, Clash> {
        let (lake, mut filled) = (lake_of(parts), parts.to_vec());
        filled.retain(|part| !part.is_empty());
        let is_missing = |part: &&Column| part.content == Content::Missing;
        let (has_missing, has_only_missing) =
            (filled.iter().any(is_missing), filled.iter().all(is_missing));
        let makes_nulls = |part: &&Column| {
            is_missing(part)
                || matches!(family(part), Family::Number | Family::Moment | Family::Boolean)
        };
        if !has_only_missing && filled.iter().all(makes_nulls) {
            filled.retain(|part| !is_missing(part));
        }
        // Thousands of files usually share one list of columns.
        filled.dedup_by(|a, b| std::ptr::eq(*a, *b));
        let mut merged = match filled.is_empty() {
            true => {
                let rank =
                    |part: &&&Column| (part.content == Content::Nulls, part.data_type().clone());
                lake.or(parts.iter().min_by_key(rank).copied()).unwrap_or(parts[0]).clone()
            }
            false => self.merge_filled(&filled, path).inspect_err(|_| self.wants_values = true)?,
        };
        match family(&merged) {
            Family::Text if has_missing && has_only_missing => merged.content = Content::Missing,
            // The lake's older files may still hold numbers, and are written again in its style.
            Family::Text => {
                merged.spelled = lake.and_then(|lake| lake.spelled);
                merged.is_respelled =
                    filled.iter().any(|part| part.is_respelled || family(part) != Family::Text);
            }
            _ => merged.is_respelled = has_missing || parts.iter().any(|part| part.is_respelled),
        }
        let is_nullable = match lake {
            Some(_) => parts.iter().any(|part| {
                part.may_have_nulls() || matches!(part.content, Content::Nulls | Content::Missing)
            }),
            None => parts.iter().any(|part| part.field.is_nullable()),
        };
        if let Some(lake) = lake {
            let is_same = merged.children.is_empty()
                && sql_type(merged.data_type()) == sql_type(lake.data_type());
            if is_same {
                merged.field = lake.field.clone();
            }
            self.wants_values |= (!is_same && merged.children.is_empty())
                || (is_nullable && !lake.field.is_nullable());
        }
        // The lake's older files have its role in their footers, so that must last.
        let roles = || parts.iter().map(|part| &part.role);
        let known = roles().find(|role| matches!(role, Role::Member(_)));
        let role = lake.map(|lake| &lake.role).or(known);
        let role = role.or_else(|| roles().find(|role| **role == Role::Property));
        merged.role = role.cloned().unwrap_or_default();
        merged.field =
            merged.field.with_name(parts[0].name()).with_nullable(is_nullable || !is_everywhere);
        Ok(merged)
    }

    fn merge_filled(&mut self, parts: &[&Column], path: &str) -> Result<Column, Clash> {
        let families = Vec::from_iter(parts.iter().map(|part| family(part)));
        let first = families[0];
        if families.iter().any(|family| *family != first) {
            return self.merge_families(parts, &families, path);
        }
        let types = Vec::from_iter(parts.iter().map(|part| plain(part.data_type())));
        let is_one_type = types.iter().all(|data_type| *data_type == types[0]);
        let data_type = match first {
            Family::List => return self.merge_lists(parts, path),
            Family::Struct => return self.merge_structs(parts, path),
            Family::Map => return self.merge_maps(parts, path),
            Family::Number => scalars::number(parts),
            Family::Moment | Family::TimeOfDay | Family::Duration => scalars::time(parts),
            _ if is_one_type => Some(types[0].clone()),
            Family::Text => Some(LargeUtf8),
            Family::Binary if lake_of(parts).is_some() && types[0] == Binary => Some(Binary),
            Family::Binary => Some(LargeBinary),
            _ => None,
        };
        self.wants_values |= !is_one_type && lake_of(parts).is_none() && first != Family::Text;
        let Some(data_type) = data_type else {
            let is_guessed = parts.iter().any(|part| part.origin.is_guess());
            if !is_guessed || first == Family::Other {
                return Err(clash(parts, &families, path));
            }
            let is_fine = |part: &&Column| part.spelled.is_some_and(|digits| digits.scale > 6);
            match first == Family::Moment && parts.iter().any(is_fine) {
                true => self.too_fine.push(path.to_owned()),
                false => self.mixed.extend((!is_one_type).then(|| path.to_owned())),
            }
            return Ok(leaf(parts, Utf8));
        };
        let mut merged = leaf(parts, data_type);
        merged.spelled = spelled(parts, merged.data_type()).filter(|_| first == Family::Number);
        Ok(merged)
    }

    fn merge_families(
        &mut self,
        parts: &[&Column],
        families: &[Family],
        path: &str,
    ) -> Result<Column, Clash> {
        let each = || parts.iter().copied().zip(families.iter().copied());
        let is_object = |(part, family): (&Column, Family)| {
            family == Family::Struct && (part.origin == Origin::Json || part.children.is_empty())
        };
        if families.contains(&Family::Map)
            && each().all(|one| one.1 == Family::Map || is_object(one))
        {
            return self.merge_maps(parts, path);
        }
        // No guess finds these types, so text is read as them where another input declares one.
        let is_guessed_text =
            |(part, family): &(&Column, Family)| *family == Family::Text && part.origin.is_guess();
        let others = Vec::from_iter(each().filter(|one| !is_guessed_text(one)));
        if [Family::TimeOfDay, Family::Uuid]
            .iter()
            .any(|own| others.iter().all(|one| one.1 == *own))
        {
            return self.merge_filled(&Vec::from_iter(others.iter().map(|one| one.0)), path);
        }
        let has_declared_text = others.iter().any(|(_, family)| *family == Family::Text);
        // JSON may have any value anywhere, but a cell that meets a list is likely a list in another spelling.
        let has_nested = families.iter().any(|own| matches!(own, Family::List | Family::Struct));
        let has_guess = parts.iter().any(|part| part.origin.is_guess());
        let is_doubtful = families.contains(&Family::Map)
            || (has_nested && parts.iter().any(|part| part.origin == Origin::Csv));
        if !could_be_text(families) || !(has_declared_text || (has_guess && !is_doubtful)) {
            return Err(clash(parts, families, path));
        }
        if lake_of(parts).is_none() || families[0] != Family::Text {
            self.wants_values = true;
            self.mixed.push(path.to_owned());
        }
        Ok(leaf(parts, Utf8))
    }

    fn merge_lists(&mut self, parts: &[&Column], path: &str) -> Result<Column, Clash> {
        let items = Vec::from_iter(parts.iter().flat_map(|part| &part.children));
        let item = self.merge(&items, true, path)?;
        let size = |part: &Column| match *part.data_type() {
            FixedSizeList(_, size) => Some((size.into(), size.into())),
            _ => part.measured?.range,
        };
        let model = parts.iter().find(|part| !part.origin.is_guess()).unwrap_or(&parts[0]);
        let keeps_form = |part: &&Column| match model.data_type() {
            FixedSizeList(..) if lake_of(parts).is_some() || part.origin.is_guess() => {
                size(part) == size(model)
            }
            FixedSizeList(_, own) => {
                matches!(part.data_type(), FixedSizeList(_, size) if size == own)
            }
            _ => true,
        };
        let mut field = model.field.clone();
        if !parts.iter().all(keeps_form) {
            self.wants_values = true;
            field = Field::new("", DataType::new_list(Null, true), true);
        }
        Ok(Column { children: vec![item], ..Column::new(&field, Origin::Declared) })
    }

    fn merge_structs(&mut self, parts: &[&Column], path: &str) -> Result<Column, Clash> {
        let names = parts.iter().map(|part| {
            Vec::from_iter(part.children.iter().map(|child| (child.name(), child.may_join_twin)))
        });
        let groups = group(&Vec::from_iter(names));
        let declared = parts.iter().filter(|part| !part.origin.is_guess());
        let most = declared.map(|part| part.children.len()).fold(MOST_MEMBERS, usize::max);
        let is_guessed = parts.iter().any(|part| part.origin.is_guess());
        if (is_guessed && groups.len() > most)
            || parts.iter().any(|part| part.content == Content::Objects)
        {
            return Ok(leaf(parts, Utf8));
        }
        let Some(model) = parts.iter().find(|part| !part.children.is_empty()) else {
            return Ok(parts[0].clone());
        };
        let member = |group: Vec<(usize, usize)>| {
            let members = Vec::from_iter(group.iter().map(|&(part, at)| &parts[part].children[at]));
            let is_everywhere = group.chunk_by(|a, b| a.0 == b.0).count() == parts.len();
            self.merge(&members, is_everywhere, &format!("{path}.{}", members[0].name()))
        };
        let children = groups.into_iter().map(member).collect::<Result<_, _>>()?;
        Ok(Column { children, ..Column::new(&model.field, Origin::Declared) })
    }

    /// A part that is no map has JSON objects, whose members are the map's entries.
    fn merge_maps(&mut self, parts: &[&Column], path: &str) -> Result<Column, Clash> {
        let any_value = Column::of_text("", Content::Typed, Origin::Json);
        let (maps, objects): (Vec<&Column>, Vec<&Column>) =
            parts.iter().partition(|part| family(part) == Family::Map);
        let half = |at: usize| Vec::from_iter(maps.iter().filter_map(|map| map.children.get(at)));
        let mut values = half(1);
        for object in objects {
            values.extend(&object.children);
            values.extend((object.content == Content::Objects).then_some(&any_value));
        }
        let children = vec![self.merge(&half(0), true, path)?, self.merge(&values, true, path)?];
        Ok(Column { children, ..Column::new(&maps[0].field, Origin::Declared) })
    }
}

/// A column of this plain type, in the form and with the metadata that its parts declare for it.
fn leaf(parts: &[&Column], data_type: DataType) -> Column {
    let declared = || parts.iter().filter(|part| !part.origin.is_guess());
    let field = match declared().find(|part| plain(part.data_type()) == data_type) {
        Some(model) if declared().all(|part| part.data_type() == model.data_type()) => {
            model.field.clone()
        }
        Some(model) => model.field.clone().with_data_type(data_type),
        None => Field::new("", data_type, true),
    };
    Column::new(&field, Origin::Declared)
}

/// The digits of all the parts, if all came from text. A lake's own files add nothing to what it knows.
fn spelled(parts: &[&Column], merged: &DataType) -> Option<Digits> {
    let is_kept = lake_of(parts).is_some_and(|lake| plain(lake.data_type()) == plain(merged));
    let mut new = parts.iter().filter(|part| !(is_kept && part.origin == Origin::Written));
    new.try_fold(Digits::default(), |all, part| Some(all.union(part.spelled?)))
}

fn could_be_text(families: &[Family]) -> bool {
    !families.iter().any(|family| matches!(family, Family::Binary | Family::Other))
}

fn clash(parts: &[&Column], families: &[Family], path: &str) -> Clash {
    let name = |part: &&Column| sql_type(part.to_field().data_type());
    let first = name(&parts[0]);
    let other_family = families.iter().position(|family| *family != families[0]);
    let other = other_family.map(|at| name(&parts[at]));
    let other = other.or_else(|| parts.iter().map(name).find(|other| *other != first));
    let types = [first.clone(), other.unwrap_or(first)];
    Clash { path: path.to_owned(), types, could_be_text: could_be_text(families) }
}
