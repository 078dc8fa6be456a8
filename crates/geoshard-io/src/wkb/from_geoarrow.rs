//! GeoParquet 1.1's native encodings: nested lists of a struct with `x`, `y` and perhaps `z` and `m`.
//! GeoArrow may interleave those in a list of fixed size instead.

use std::ops::Range;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, BinaryArray};
use arrow_schema::DataType;

use super::{GeometryType, TYPES};

struct Native<'a> {
    /// The offsets of each level of lists, the outermost first.
    levels: Vec<Vec<usize>>,
    axes: Vec<&'a [f64]>,
    /// How far apart an axis has its values.
    stride: usize,
}

/// `None` if the array does not have the structure that `encoding` names.
pub(crate) fn convert(array: &dyn Array, encoding: &str) -> Option<BinaryArray> {
    let code = TYPES[..6].iter().position(|name| name.eq_ignore_ascii_case(encoding))?;
    let (mut levels, mut inner) = (Vec::new(), array);
    for _ in 0..[0, 1, 2, 1, 2, 3][code] {
        let (offsets, values) = match inner.as_list_opt::<i32>() {
            Some(list) => {
                (list.offsets().iter().map(|&offset| offset as usize).collect(), list.values())
            }
            None => inner.as_list_opt::<i64>().map(|list| {
                (list.offsets().iter().map(|&offset| offset as usize).collect(), list.values())
            })?,
        };
        levels.push(offsets);
        inner = values;
    }
    let interleaved = inner.as_fixed_size_list_opt();
    let axis = |name: &str| {
        let Some(list) = interleaved else {
            let values = inner.as_struct_opt()?.column_by_name(name)?;
            return Some(&values.as_primitive_opt::<Float64Type>()?.values()[..]);
        };
        let has_only_m =
            matches!(list.data_type(), DataType::FixedSizeList(item, _) if item.name() == "xym");
        let order = if has_only_m { "xym" } else { "xyzm" };
        let first = order.get(..list.value_length() as usize)?.find(name)?;
        Some(
            list.values()
                .as_primitive_opt::<Float64Type>()?
                .values()
                .get(first..)
                .unwrap_or_default(),
        )
    };
    let stride = interleaved.map_or(1, |list| list.value_length() as usize);
    let kind =
        GeometryType { code: code as u8 + 1, z: axis("z").is_some(), m: axis("m").is_some() };
    let axes =
        [Some(axis("x")?), Some(axis("y")?), axis("z"), axis("m")].into_iter().flatten().collect();

    let (native, mut builder, mut bytes) =
        (Native { levels, axes, stride }, BinaryBuilder::new(), Vec::new());
    for row in 0..array.len() {
        bytes.clear();
        builder.append_option(array.is_valid(row).then(|| {
            native.write(kind, 0, row, &mut bytes);
            &bytes
        }));
    }
    Some(builder.finish())
}

impl Native<'_> {
    fn write(&self, kind: GeometryType, level: usize, index: usize, out: &mut Vec<u8>) {
        kind.write_header(out);
        if kind.code <= 3 {
            return self.write_lists(level, index, out);
        }
        for member in self.open_list(level, index, out) {
            self.write(GeometryType { code: kind.code - 3, ..kind }, level + 1, member, out);
        }
    }

    fn write_lists(&self, level: usize, index: usize, out: &mut Vec<u8>) {
        if level == self.levels.len() {
            return out
                .extend(self.axes.iter().flat_map(|axis| axis[index * self.stride].to_le_bytes()));
        }
        self.open_list(level, index, out).for_each(|item| self.write_lists(level + 1, item, out));
    }

    /// Writes a list's length, and gives its items.
    fn open_list(&self, level: usize, index: usize, out: &mut Vec<u8>) -> Range<usize> {
        let items = self.levels[level][index]..self.levels[level][index + 1];
        out.extend((items.len() as u32).to_le_bytes());
        items
    }
}
