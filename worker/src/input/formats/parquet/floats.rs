//! Columns of floats that may be null, which most features are.
//!
//! Arrow's reader takes longer over such a column's nulls than over all else. So each page's levels are taken off and
//! read here, the library decodes the rest as a column with no nulls, and its values are spread a vector at a time.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use arrow_schema::DataType;
use bytes::{Buf, Bytes};
use fearless_simd::SimdFloatElement;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{DataType as ParquetType, DoubleType, FloatType};
use parquet::errors::{ParquetError, Result};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use super::file::ParquetFile;
use super::presence;
use crate::input::formats::Piece;
use crate::input::nulls::spread;

/// A page's mask is held whole, so a row group with more rows than this is left to Arrow's reader.
const MAX_GROUP_ROWS: i64 = 1 << 26;
/// The rows before a piece that share its first page are decoded and dropped, so many at a time.
const SKIPPED_ROWS_AT_ONCE: usize = 8192;

fn damaged(cause: &str) -> ParquetError {
    ParquetError::General(format!("it is damaged: {cause}"))
}

fn too_few_rows() -> ParquetError {
    damaged("a column has fewer rows than its row group")
}

/// For each column of a file, its first leaf if it has one.
pub(super) fn first_leaves(schema: &SchemaDescriptor) -> Vec<Option<usize>> {
    let mut leaves = vec![None; schema.root_schema().get_fields().len()];
    for leaf in (0..schema.num_columns()).rev() {
        leaves[schema.get_column_root_idx(leaf)] = Some(leaf);
    }
    leaves
}

/// Takes the levels off the start of a data page's bytes, and says which rows have a value.
fn take_levels(page: &Page, bytes: &mut Bytes) -> Option<BooleanBuffer> {
    fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
        (length <= bytes.len()).then(|| bytes.split_to(length))
    }

    let rows = page.num_values() as usize;
    match *page {
        Page::DataPageV2 {
            rep_levels_byte_len,
            def_levels_byte_len,
            ..
        } => {
            take(bytes, rep_levels_byte_len as usize)?;
            presence::decode(&take(bytes, def_levels_byte_len as usize)?, rows)
        }
        Page::DataPage {
            def_level_encoding: Encoding::RLE,
            ..
        } => {
            let length = bytes.try_get_u32_le().ok()?;
            presence::decode(&take(bytes, length as usize)?, rows)
        }
        #[expect(deprecated, reason = "early writers used it")]
        Page::DataPage {
            def_level_encoding: Encoding::BIT_PACKED,
            ..
        } => {
            let bits = take(bytes, rows.div_ceil(u8::BITS as usize))?;
            Some(BooleanBuffer::new(bits.into(), 0, rows))
        }
        _ => None,
    }
}

/// How many values a page can hold, by its header and by how many its bytes have `room` for as they are.
fn most_values(page: &Page, room: usize) -> usize {
    let declared = match *page {
        Page::DataPageV2 {
            num_values, num_nulls, ..
        } => num_values.saturating_sub(num_nulls),
        _ => page.num_values(),
    };
    match page.encoding() {
        Encoding::PLAIN | Encoding::BYTE_STREAM_SPLIT => room.min(declared as usize),
        _ => declared as usize,
    }
}

/// The pages that have been handed to the library. It never asks for one that is not there yet.
struct HandedPages(Receiver<Page>);

impl Iterator for HandedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.try_recv().ok().map(Ok)
    }
}

impl PageReader for HandedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.next().transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Err(ParquetError::NYI("looking ahead in handed pages".into()))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}

pub(super) struct TypedColumn<T: ParquetType> {
    pages: SerializedPageReader<ParquetFile>,
    group_rows: usize,
    /// For the rows that are left of the current page.
    validity: BooleanBuffer,
    to_decoder: Sender<Page>,
    decoder: ColumnReaderImpl<T>,
}

impl<T: ParquetType<T: SimdFloatElement + ArrowNativeType>> TypedColumn<T> {
    fn open(file: &ParquetFile, footer: &ArrowReaderMetadata, leaf: usize, piece: &Piece) -> Result<Self> {
        let group = footer.metadata().row_group(piece.row_group);
        let group_rows = group.num_rows() as usize;
        let index = footer.metadata().page_index_for_row_group(piece.row_group);
        let locations = index.page_locations(leaf).map(|pages| pages.to_vec());
        let chunk = group.column(leaf);

        let column = chunk.column_descr();
        let never_null = ColumnDescriptor::new(column.self_type_ptr(), 0, 0, column.path().clone());
        let (to_decoder, handed) = channel();
        let mut opened = Self {
            pages: SerializedPageReader::new(Arc::new(file.clone()), chunk, group_rows, locations)?,
            group_rows,
            validity: BooleanBuffer::new_unset(0),
            to_decoder,
            decoder: ColumnReaderImpl::new(Arc::new(never_null), Box::new(HandedPages(handed))),
        };
        opened.skip(piece.range.start as usize)?;
        Ok(opened)
    }

    fn hand_over(&self, page: Page) -> Result<()> {
        let sent = self.to_decoder.send(page);
        sent.map_err(|error| ParquetError::External(error.into()))
    }

    fn read_page(&mut self) -> Result<()> {
        let page = self.pages.get_next_page()?.ok_or_else(too_few_rows)?;
        if page.is_dictionary_page() {
            return self.hand_over(page);
        }
        if page.num_values() as usize > self.group_rows {
            return Err(damaged("a page has more rows than its row group"));
        }
        let mut bytes = page.buffer().clone();
        self.validity = take_levels(&page, &mut bytes).ok_or_else(|| damaged("a page's nulls cannot be read"))?;
        match self.validity.count_set_bits() {
            0 => Ok(()),
            present if present > most_values(&page, bytes.len() / T::get_type_size()) => {
                Err(damaged("a page has fewer values than its nulls leave room for"))
            }
            present => self.hand_over(Page::DataPage {
                buf: bytes,
                num_values: present as u32,
                encoding: page.encoding(),
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            }),
        }
    }

    /// Adds the values of up to so many rows of the current page to `present`, and gives those rows' validity.
    fn read_in_page(&mut self, most_rows: usize, present: &mut Vec<T::T>) -> Result<BooleanBuffer> {
        let rows = most_rows.min(self.validity.len());
        let validity = self.validity.slice(0, rows);
        self.validity = self.validity.slice(rows, self.validity.len() - rows);

        let wanted = validity.count_set_bits();
        let (found, _, _) = self.decoder.read_records(wanted, None, None, present)?;
        if found == wanted {
            Ok(validity)
        } else {
            Err(too_few_rows())
        }
    }

    /// Passes over the first rows, and over whole pages without reading them.
    fn skip(&mut self, mut rows: usize) -> Result<()> {
        while rows > 0 {
            let next = self.pages.peek_next_page()?.ok_or_else(too_few_rows)?;
            match next.num_rows.or(next.num_levels) {
                Some(page_rows) if !next.is_dict && page_rows <= rows => {
                    self.pages.skip_next_page()?;
                    rows -= page_rows;
                }
                _ => self.read_page()?,
            }
            while rows > 0 && !self.validity.is_empty() {
                rows -= self
                    .read_in_page(rows.min(SKIPPED_ROWS_AT_ONCE), &mut Vec::new())?
                    .len();
            }
        }
        Ok(())
    }

    fn read<A: ArrowPrimitiveType<Native = T::T>>(&mut self, rows: usize, nan: T::T) -> Result<ArrayRef> {
        let mut validity = BooleanBufferBuilder::new(rows);
        let mut present = Vec::with_capacity(rows);
        while validity.len() < rows {
            if self.validity.is_empty() {
                self.read_page()?;
            }
            validity.append_buffer(&self.read_in_page(rows - validity.len(), &mut present)?);
        }
        let array = if present.len() == rows {
            PrimitiveArray::<A>::new(present.into(), None)
        } else {
            let validity = validity.finish();
            PrimitiveArray::new(spread(present, &validity, nan).into(), Some(NullBuffer::new(validity)))
        };
        Ok(Arc::new(array))
    }
}

pub(super) enum FloatColumn {
    Single(TypedColumn<FloatType>),
    Double(TypedColumn<DoubleType>),
}

impl FloatColumn {
    /// The reader of a leaf from a piece's first row on, if that leaf is a whole column of floats that may be null.
    pub fn open(file: &ParquetFile, footer: &ArrowReaderMetadata, leaf: usize, piece: &Piece) -> Result<Option<Self>> {
        let schema = footer.parquet_schema();
        let column = schema.column(leaf);
        let group_rows = footer.metadata().row_group(piece.row_group).num_rows();
        if column.max_def_level() != 1 || column.max_rep_level() != 0 || group_rows > MAX_GROUP_ROWS {
            return Ok(None);
        }
        let field = footer.schema().field(schema.get_column_root_idx(leaf));
        let opened = match (field.data_type(), column.physical_type()) {
            (DataType::Float32, PhysicalType::FLOAT) => Self::Single(TypedColumn::open(file, footer, leaf, piece)?),
            (DataType::Float64, PhysicalType::DOUBLE) => Self::Double(TypedColumn::open(file, footer, leaf, piece)?),
            _ => return Ok(None),
        };
        Ok(Some(opened))
    }

    /// The next so many rows.
    pub fn read(&mut self, rows: usize) -> Result<ArrayRef> {
        match self {
            Self::Single(column) => column.read::<Float32Type>(rows, f32::NAN),
            Self::Double(column) => column.read::<Float64Type>(rows, f64::NAN),
        }
    }
}
