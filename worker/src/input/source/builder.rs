//! Opening one table: reading its files' schemas, settling their spelling, and cutting them into input splits.

use arrow_schema::{DataType, Field};
use policyjob_learn::data::text::NULLS;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::{Input, InputFormat};

use super::delta::DeltaColumns;
use super::table::{Listing, TableFile};
use super::{FilePiece, InputFile, Source};
use crate::input::batch::Batch;
use crate::input::cells::evidence::SpellingEvidence;
use crate::input::expr::{Expression, Type};
use crate::input::formats::{self, InspectRequest, InspectedFile, SharedScans};
use crate::input::plan::Plan;
use crate::input::schema::header::{AbsentColumn, Header};
use crate::input::schema::lookup::NameLookup;
use crate::input::{MAX_SPLIT_GROWTH, MAX_SPLITS};
use crate::storage::Storage;
use crate::threads::overlapped;

/// Schemas are dropped after this many files, since a wide one repeated for every file would fill the memory.
const FILES_AT_ONCE: usize = 256;

/// Text of fewer splits than this is scanned sooner by one worker.
const SHARED_SCAN_SPLITS: u64 = 8;

/// What to open.
#[derive(Clone, Copy)]
pub(super) struct OpenRequest<'a> {
    pub storage: &'a Storage,
    pub listing: &'a Listing,
    pub input: &'a Input,
    /// Names that the files probably have, which help to find a header below a title.
    pub hints: &'a [String],
    pub split_bytes: u64,
}

/// A source, while its files are added in order.
struct SourceBuilder<'a> {
    request: OpenRequest<'a>,
    source: Source,
    header: Header,
    conditions: Vec<Expression>,
    /// For each Delta table.
    delta_columns: Vec<DeltaColumns>,
    evidence: SpellingEvidence,
    /// Pieces whose rows have not yet been counted against the limit.
    uncounted: Vec<FilePiece>,
    pieces: Vec<FilePiece>,
    /// How many more rows the limit lets pass, if there is one.
    rows_left: Option<u64>,
    /// Whether other workers may scan the text files.
    shares_scans: bool,
}

impl<'a> SourceBuilder<'a> {
    fn new(request: OpenRequest<'a>, plan: Plan) -> Result<Self> {
        let mut header = Header::default();
        header.derived = plan.derived().map(|(name, _)| name.clone()).collect();
        let mut delta_columns = Vec::new();
        for table in &request.listing.delta_tables {
            let columns = table.columns()?;
            header.add_file(
                &table.address,
                &formats::owned_fields(&columns.schema),
                AbsentColumn::IsFault,
            );
            delta_columns.push(columns);
        }

        let mut conditions = Vec::new();
        for sql in plan.pruning() {
            conditions.push(Expression::new(sql, Some(Type::Boolean))?);
        }
        let nulls = request.input.csv.null_values.clone();
        Ok(Self {
            request,
            header,
            conditions,
            delta_columns,
            evidence: SpellingEvidence::default(),
            uncounted: Vec::new(),
            pieces: Vec::new(),
            rows_left: plan.limit(),
            shares_scans: plan.limit().is_none()
                && request.listing.stored_bytes() / request.split_bytes >= SHARED_SCAN_SPLITS,
            source: Source {
                plan,
                nulls: nulls.unwrap_or_else(|| NULLS.map(String::from).into()),
                delta_tables: request.listing.delta_tables.clone(),
                pruned: request.listing.skipped,
                ..Source::default()
            },
        })
    }

    /// Whether the limit is met, and the plan reads no further.
    fn is_full(&self) -> bool {
        self.source.plan.stops_early() && self.rows_left == Some(0)
    }

    /// After how many rows the rest of the next file is not wanted.
    fn enough_rows(&self) -> u64 {
        match self.rows_left {
            Some(rows) if self.source.plan.stops_early() && !self.source.plan.is_filtered() => rows,
            _ => u64::MAX,
        }
    }

    fn delta_columns(&self, file: &TableFile) -> Option<&DeltaColumns> {
        self.delta_columns.get(file.delta_table?)
    }

    /// Whether a condition that reads only a file's partition values fails.
    fn is_ruled_out(&self, file: &TableFile) -> Result<bool> {
        let address = &file.pinned.address;
        for condition in self.conditions.iter().filter(|_| !file.partition_values.is_empty()) {
            let names: Vec<&str> = condition.inputs.iter().map(|(name, _)| name.as_str()).collect();
            let mut columns = Vec::new();
            for (&name, mut value) in names.iter().zip(file.partition_columns(&names, 1)) {
                if let Some(table) = self.delta_columns(file).filter(|_| value.is_some()) {
                    value = table.conform(address, name, value, 1)?;
                }
                columns.extend(value.map(|value| (name, value.into())));
            }
            if !names.is_empty() && columns.len() == names.len() {
                let mut batch = Batch::new(columns, 1, address, &|_| "its folder".into(), &self.source.nulls);
                batch.filter(condition)?;
                if batch.rows() == 0 {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn inspect(&self, file: &TableFile, enough_rows: u64) -> Result<InspectedFile> {
        let OpenRequest {
            storage,
            input,
            listing,
            ..
        } = self.request;
        let table = self.delta_columns(file);
        // The statistics of row groups know a column by its name in the file.
        let is_in_file = |condition: &&Expression| {
            let mut names = condition.inputs.iter().map(|(name, _)| name);
            table.is_none_or(|table| names.all(|name| table.is_unmapped(name)))
        };
        let conditions: Vec<&Expression> = self.conditions.iter().filter(is_in_file).collect();
        let request = InspectRequest {
            storage,
            file: &file.pinned,
            cache: &self.source.cache,
            scans: if self.shares_scans {
                &listing.scans
            } else {
                &SharedScans::None
            },
            csv: &input.csv,
            sheet: input.sheet.as_deref(),
            piece_bytes: self.request.split_bytes,
            hints: self.request.hints,
            enough_rows,
            conditions: &conditions,
        };
        let Some(table) = table else {
            return formats::inspect(input.format, request);
        };
        let inspected = formats::inspect(InputFormat::Parquet, request)?;
        table.check_names(&file.pinned.address, &inspected.fields)?;
        Ok(inspected)
    }

    /// The files that their partition values do not rule out.
    fn unpruned_files(&mut self) -> Result<Vec<&'a TableFile>> {
        let files = &self.request.listing.files;
        let ruled_out = files
            .iter()
            .map(|file| self.is_ruled_out(file))
            .collect::<Result<Vec<bool>>>()?;
        let in_folders = |wanted: bool| {
            let mut marked = files.iter().zip(&ruled_out);
            marked.find_map(|(file, &is_out)| (is_out == wanted && file.delta_table.is_none()).then_some(file))
        };

        // A folder's name says nothing of a column that the files have themselves, so one file is asked.
        let mut trusts_folders = true;
        if let Some(pruned) = in_folders(true) {
            let sample = in_folders(false).unwrap_or(pruned);
            let inspected = self.inspect(sample, 1)?;
            let trimmed = without_own_columns(sample, &inspected.fields);
            trusts_folders = trimmed.partition_values == sample.partition_values;
            self.add_to_header(&trimmed, &inspected);
        }

        let is_pruned = |file: &TableFile, is_out: bool| is_out && (trusts_folders || file.delta_table.is_some());
        let kept = files
            .iter()
            .zip(ruled_out)
            .filter(|&(file, is_out)| !is_pruned(file, is_out));
        let kept: Vec<&TableFile> = kept.map(|(file, _)| file).collect();
        self.source.pruned += files.len() - kept.len();
        Ok(kept)
    }

    fn add_to_header(&mut self, file: &TableFile, inspected: &InspectedFile) {
        let partitions = file.partition_values.iter();
        let mut fields = inspected.fields.clone();
        fields.extend(partitions.map(|partition| Field::new(&partition.column, DataType::Utf8, true)));
        self.header
            .add_file(&file.pinned.address, &fields, inspected.absent_column);
    }

    fn add_file(&mut self, file: &TableFile, inspected: InspectedFile) {
        let mut table_file = file.clone();
        if file.delta_table.is_none() {
            table_file = without_own_columns(file, &inspected.fields);
            self.add_to_header(&table_file, &inspected);
        }

        let index = self.source.files.len();
        self.uncounted
            .extend(inspected.pieces.into_iter().map(|piece| FilePiece {
                file: index,
                piece,
                rows_within_limit: u64::MAX,
            }));
        self.evidence.merge(inspected.evidence);
        self.source.pruned += inspected.pruned;
        self.source.files.push(InputFile {
            table_file,
            format: inspected.format,
        });
    }

    /// Takes the pieces that wait, as far as the limit wants them.
    fn count_pieces(&mut self) -> Result<()> {
        // Counting the rows within a limit runs the filters already.
        if self.rows_left.is_some() && !self.uncounted.is_empty() {
            self.source.require_columns(&self.header, &self.source.filter_steps())?;
        }
        for mut piece in std::mem::take(&mut self.uncounted) {
            if self.is_full() {
                break;
            }
            if let Some(rows_left) = &mut self.rows_left {
                piece.rows_within_limit = self.source.count_passing(self.request.storage, &piece)?.min(*rows_left);
                *rows_left -= piece.rows_within_limit;
            }
            if piece.rows_within_limit > 0 || !self.source.plan.stops_early() {
                self.pieces.push(piece);
            }
        }
        Ok(())
    }

    fn build(mut self) -> Result<(Source, Header)> {
        let files_at_once = if self.source.plan.stops_early() {
            1
        } else {
            FILES_AT_ONCE
        };
        for files in self.unpruned_files()?.chunks(files_at_once) {
            let inspected = overlapped(files, |file| self.inspect(file, self.enough_rows()))?;
            for (file, inspected) in files.iter().zip(inspected) {
                self.add_file(file, inspected);
            }
            // What a condition makes of a text is not known until every file has had its say in the spelling.
            if self.evidence.is_empty() || !self.source.plan.is_filtered() {
                self.count_pieces()?;
            }
            if self.is_full() {
                break;
            }
        }
        self.source.spellings = self.evidence.settle(&self.request.input.csv);
        self.count_pieces()?;

        let mut source = self.source;
        source.splits = few_enough_splits(&self.pieces, self.request.split_bytes, MAX_SPLITS);
        source.all_columns.clone_from(&self.header.names);
        source.cache = Default::default();
        source.check_opened(self.request.input)?;
        Ok((source, self.header))
    }
}

/// The file without the partition values that it has columns for. A folder's name is an escaped copy at best.
fn without_own_columns(file: &TableFile, fields: &[Field]) -> TableFile {
    let own = NameLookup::new(fields.iter().map(Field::name));
    let mut file = file.clone();
    file.partition_values
        .retain(|partition| own.find(&partition.column).is_none());
    file
}

/// Joins pieces, in order, into input splits of about `split_bytes`.
fn pack_splits(pieces: &[FilePiece], split_bytes: u64) -> Vec<Vec<FilePiece>> {
    let mut splits: Vec<Vec<FilePiece>> = Vec::new();
    let mut room = 0;
    for piece in pieces.iter().cloned() {
        let bytes = piece.piece.memory_bytes;
        match splits.last_mut() {
            Some(split) if bytes <= room => split.push(piece),
            _ => {
                splits.push(vec![piece]);
                room = split_bytes;
            }
        }
        room = room.saturating_sub(bytes);
    }
    splits
}

/// The same, with splits that are twice as large for as long as they are more than `most` and may still grow.
fn few_enough_splits(pieces: &[FilePiece], split_bytes: u64, most: usize) -> Vec<Vec<FilePiece>> {
    let mut growth = 1;
    loop {
        let splits = pack_splits(pieces, split_bytes * growth);
        if splits.len() <= most || growth == MAX_SPLIT_GROWTH {
            return splits;
        }
        growth *= 2;
    }
}

/// Opens a table that has no joins, and may have no rows.
pub(super) fn open_table(request: OpenRequest, plan: Plan) -> Result<(Source, Header)> {
    SourceBuilder::new(request, plan)?.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_grow_until_they_are_few_enough_or_as_large_as_they_may_be() {
        let piece = serde_json::json!({
            "file": 0,
            "piece": {"range": {"start": 0, "end": 1}, "row_group": 0, "first_row": 1, "rows": 1, "memory_bytes": 10},
            "rows_within_limit": 1,
        });
        let pieces: Vec<FilePiece> = vec![serde_json::from_value(piece).unwrap(); 160];
        let splits = [160, 159, 50, 1].map(|most| few_enough_splits(&pieces, 10, most).len());
        assert_eq!(splits, [160, 80, 40, 20]);
    }
}
