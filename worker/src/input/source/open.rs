//! Opening an input: reading its files' schemas, and cutting them into input splits.

use arrow_schema::{DataType, Field};
use policyjob_learn::phrase::count;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::{Input, InputFormat};

use super::table::TableFile;
use super::{FilePiece, InputFile, Source};
use crate::input::MAX_SPLITS;
use crate::input::batch::Batch;
use crate::input::cells::parse::NULLS;
use crate::input::expr::{Expression, Type};
use crate::input::formats::{self, InspectRequest, InspectedFile};
use crate::input::plan::Plan;
use crate::input::schema::header::Header;
use crate::storage::Storage;
use crate::threads::overlapped;

/// Schemas are dropped after this many files, since a wide one repeated for every file would fill the memory.
const FILES_AT_ONCE: usize = 256;

/// A source, while its files are added in order.
struct SourceBuilder {
    source: Source,
    header: Header,
    pieces: Vec<FilePiece>,
    /// How many more rows the limit lets pass, if there is one.
    rows_left: Option<u64>,
}

impl SourceBuilder {
    fn new(input: &Input, plan: Plan) -> Self {
        let mut header = Header::default();
        header.derived = plan.derived().map(|(name, _)| name.clone()).collect();
        let nulls = match &input.csv.null_values {
            Some(nulls) => nulls.clone(),
            None => NULLS.map(String::from).into(),
        };
        Self {
            header,
            pieces: Vec::new(),
            rows_left: plan.limit(),
            source: Source {
                plan,
                all_columns: Vec::new(),
                nulls,
                files: Vec::new(),
                splits: Vec::new(),
                pruned: 0,
            },
        }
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

    /// Inspects a file, unless its partition values rule it out.
    fn inspect(&self, file: &TableFile, format: InputFormat, request: InspectRequest) -> Result<Option<InspectedFile>> {
        let mut on_content = Vec::new();
        for &condition in request.conditions {
            let names: Vec<&str> = condition.inputs.iter().map(|(name, _)| name.as_str()).collect();
            let columns = file.partition_columns(&names, 1);
            if columns.is_empty() {
                on_content.push(condition);
            } else if columns.len() == names.len() {
                let locate = |_| "its folder".into();
                let mut batch = Batch::new(columns, 1, &file.pinned.address, &locate, &self.source.nulls);
                batch.filter(condition)?;
                if batch.rows() == 0 {
                    return Ok(None);
                }
            }
        }

        let request = InspectRequest {
            conditions: &on_content,
            ..request
        };
        let mut inspected = formats::inspect(format, request)?;

        // A partition value stands in for a column of the same name.
        if !file.partition_values.is_empty() {
            let partitions = file.partition_lookup();
            inspected.fields.retain(|field| partitions.find(field.name()).is_none());
            for partition in &file.partition_values {
                inspected
                    .fields
                    .push(Field::new(&partition.column, DataType::Utf8, true));
            }
        }
        Ok(Some(inspected))
    }

    fn add_file(&mut self, storage: &Storage, file: &TableFile, inspected: InspectedFile) -> Result<()> {
        let index = self.source.files.len();
        self.source.pruned += inspected.pruned;
        self.source.files.push(InputFile {
            table_file: file.clone(),
            format: inspected.format,
        });
        self.header
            .add_file(&file.pinned.address, &inspected.fields, inspected.absent_column);

        // Counting the rows within a limit runs the filters already.
        if self.rows_left.is_some() && !inspected.pieces.is_empty() {
            self.source.require_columns(&self.header, &self.source.filter_steps())?;
        }

        for piece in inspected.pieces {
            if self.is_full() {
                break;
            }
            let mut piece = FilePiece {
                file: index,
                piece,
                rows_within_limit: u64::MAX,
            };
            if let Some(rows_left) = &mut self.rows_left {
                piece.rows_within_limit = self.source.count_passing(storage, &piece)?.min(*rows_left);
                *rows_left -= piece.rows_within_limit;
            }
            if piece.rows_within_limit > 0 || !self.source.plan.stops_early() {
                self.pieces.push(piece);
            }
        }
        Ok(())
    }
}

/// Joins pieces, in order, into input splits of about `split_bytes`.
fn pack_splits(pieces: Vec<FilePiece>, split_bytes: u64) -> Vec<Vec<FilePiece>> {
    let mut splits: Vec<Vec<FilePiece>> = Vec::new();
    let mut room = 0;
    for piece in pieces {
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

impl Source {
    /// Reads the files' schemas and cuts them into input splits of about `split_bytes`, in order.
    ///
    /// `hints` are names that the files probably have, which help to find a header below a title.
    pub fn open(
        storage: &Storage,
        files: &[TableFile],
        input: &Input,
        plan: Plan,
        hints: &[String],
        split_bytes: u64,
    ) -> Result<(Self, Header)> {
        let mut conditions = Vec::new();
        for sql in plan.pruning() {
            conditions.push(Expression::new(sql, Some(Type::Boolean))?);
        }
        let conditions: Vec<&Expression> = conditions.iter().collect();
        let files_at_once = if plan.stops_early() { 1 } else { FILES_AT_ONCE };

        let mut builder = SourceBuilder::new(input, plan);
        for files in files.chunks(files_at_once) {
            let inspected = overlapped(files, |file| {
                let request = InspectRequest {
                    storage,
                    file: &file.pinned,
                    csv: &input.csv,
                    piece_bytes: split_bytes,
                    hints,
                    enough_rows: builder.enough_rows(),
                    conditions: &conditions,
                };
                builder.inspect(file, input.format, request)
            })?;
            for (file, inspected) in files.iter().zip(inspected) {
                match inspected {
                    Some(inspected) => builder.add_file(storage, file, inspected)?,
                    None => builder.source.pruned += 1,
                }
            }
            if builder.is_full() {
                break;
            }
        }

        let mut source = builder.source;
        source.splits = pack_splits(builder.pieces, split_bytes);
        source.all_columns.clone_from(&builder.header.names);
        source.check_split_count()?;
        Ok((source, builder.header))
    }

    fn check_split_count(&self) -> Result<()> {
        let field = &self.plan.field;
        if self.splits.is_empty() {
            match self.files.first() {
                Some(file) if !self.plan.is_filtered() => refuse!(
                    "{field}: {} is empty: it has column names but no rows",
                    file.table_file.pinned.address
                ),
                _ => return Err(self.empty()),
            }
        }
        if self.splits.len() > MAX_SPLITS {
            refuse!(
                "{field}: the files make {} splits, and one job reads at most {}",
                count(self.splits.len() as u64),
                count(MAX_SPLITS as u64)
            );
        }
        Ok(())
    }
}
