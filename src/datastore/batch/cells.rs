use datafusion::arrow::array::{
    Array, ArrowPrimitiveType, Date32Array, Decimal128Array, Int64Array, PrimitiveArray, StringViewArray,
};

use super::{Cell, Packed, Packer};

/// Arrow keeps text up to this length in the view itself.
const LONGEST_INLINE_TEXT: u32 = 12;

/// One column of a batch. The commonest Arrow arrays stay as they are, and only the cells that are needed get packed.
pub enum Cells {
    Packed(Packed),
    /// The digits of numbers, with their scale.
    Short(Int64Array, u8),
    Long(Decimal128Array, u8),
    Days(Date32Array),
    Texts(StringViewArray),
}

impl Cells {
    /// A whole number, where that is quick to see.
    #[inline]
    pub fn integer(&self, row: usize) -> Option<i128> {
        match self {
            Self::Packed(cells) => cells.cell(row).as_integer(),
            Self::Short(array, 0) if array.is_valid(row) => Some(array.value(row).into()),
            Self::Long(array, 0) if array.is_valid(row) => Some(array.value(row)),
            _ => None,
        }
    }

    #[inline]
    pub fn pack(&self, row: usize, out: &mut Packer) {
        match self {
            Self::Packed(cells) => out.cell(cells.cell(row)),
            Self::Short(array, scale) if array.is_valid(row) => out.decimal(array.value(row).into(), *scale),
            Self::Long(array, scale) if array.is_valid(row) => out.decimal(array.value(row), *scale),
            Self::Days(array) if array.is_valid(row) => out.day(array.value(row).into()),
            Self::Texts(array) if array.is_valid(row) => out.text(array.value(row).as_bytes()),
            _ => out.null(),
        }
    }

    /// One cell, which is packed into `scratch` if it is not packed yet.
    #[inline]
    pub fn cell<'a>(&'a self, row: usize, scratch: &'a mut Packer) -> Cell<'a> {
        match self {
            Self::Packed(cells) => cells.cell(row),
            _ => scratch.only(|out| self.pack(row, out)),
        }
    }

    /// Holds `count` cells from `first` on against those of `other` from `other_first` on. It calls `in_doubt` with the
    /// offset of each pair, except those that are certainly one value, and neither NULL nor NaN.
    pub fn unless_same(
        &self,
        first: usize,
        other: &Self,
        other_first: usize,
        count: usize,
        in_doubt: impl FnMut(usize),
    ) {
        let run = Run { first, other_first, count };
        match (self, other) {
            (Self::Packed(a), Self::Packed(b)) => {
                let are_same = a.entries(first, count) == b.entries(other_first, count);
                let differs = |at: usize| !are_same && a.cell(first + at) != b.cell(other_first + at);
                (0..count).filter(|at| a.cell(first + at).is_void() || differs(*at)).for_each(in_doubt);
            }
            (Self::Short(a, scale), Self::Short(b, other_scale)) if scale == other_scale => {
                run.of_primitives(a, b, in_doubt)
            }
            (Self::Short(a, scale), Self::Long(b, other_scale)) if scale == other_scale => {
                let digits = a.values()[first..][..count].iter().zip(&b.values()[other_first..]);
                run.report(a, b, digits.map(|(own, other)| i128::from(*own) != *other), in_doubt);
            }
            (Self::Long(..), Self::Short(..)) => other.unless_same(other_first, self, first, count, in_doubt),
            (Self::Long(a, scale), Self::Long(b, other_scale)) if scale == other_scale => {
                run.of_primitives(a, b, in_doubt)
            }
            (Self::Days(a), Self::Days(b)) => run.of_primitives(a, b, in_doubt),
            (Self::Texts(a), Self::Texts(b)) => {
                let views = a.views()[first..][..count].iter().zip(&b.views()[other_first..]);
                let differs = views.enumerate().map(|(at, (view, other_view))| match *view as u32 {
                    ..=LONGEST_INLINE_TEXT => view != other_view,
                    _ => a.value(first + at) != b.value(other_first + at),
                });
                run.report(a, b, differs, in_doubt);
            }
            _ => (0..count).for_each(in_doubt),
        }
    }
}

/// Rows that lie side by side in two arrays.
#[derive(Clone, Copy)]
struct Run {
    first: usize,
    other_first: usize,
    count: usize,
}

impl Run {
    fn of_primitives<T: ArrowPrimitiveType>(
        self,
        a: &PrimitiveArray<T>,
        b: &PrimitiveArray<T>,
        in_doubt: impl FnMut(usize),
    ) {
        let (own, others) = (&a.values()[self.first..][..self.count], &b.values()[self.other_first..][..self.count]);
        if a.null_count() + b.null_count() > 0 || own != others {
            self.report(a, b, own.iter().zip(others).map(|(own, other)| own != other), in_doubt);
        }
    }

    /// What lies under a NULL means nothing, so two that agree there are still in doubt.
    #[inline]
    fn report(
        self,
        a: &impl Array,
        b: &impl Array,
        differs: impl Iterator<Item = bool>,
        mut in_doubt: impl FnMut(usize),
    ) {
        let has_nulls = a.null_count() + b.null_count() > 0;
        for (at, differs) in differs.enumerate() {
            if differs || (has_nulls && (a.is_null(self.first + at) || b.is_null(self.other_first + at))) {
                in_doubt(at);
            }
        }
    }
}
