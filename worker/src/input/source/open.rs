//! Opening an input: reading its files' schemas, and cutting them into splits.

use std::collections::BTreeSet;

use arrow_schema::{DataType, Field};
use policyjob_learn::phrase::count;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::{Input, InputFormat};

use super::{FilePiece, MAX_SPLITS, Source, constants, operators};
use crate::input::expr::{Expression, Type};
use crate::input::files::partitions;
use crate::input::lookup::Lookup;
use crate::input::plan::{Plan, PlanStep};
use crate::input::{Batch, Header, InputFile, Inspected, Look};
use crate::meter::OperatorUsage;
use crate::storage::{Pinned, Storage};
use crate::threads::overlapped;

impl Source {
    /// Looks at a file, unless its folders' names rule it out.
    fn inspect(&self, look: Look, format: InputFormat) -> Result<Option<(InputFormat, Inspected)>> {
        let (address, mut by_content) = (&look.file.address, Vec::new());
        let folders = partitions(address);
        for &condition in look.conditions {
            let names: Vec<&str> = condition.inputs.iter().map(|(name, _)| name.as_str()).collect();
            let columns = constants(&folders, &names, 1);
            if columns.is_empty() {
                by_content.push(condition);
            } else if columns.len() == names.len() {
                let mut batch = Batch::new(columns, 1, address, &|_| "its folder".into(), &self.nulls);
                batch.filter(condition)?;
                if batch.rows() == 0 {
                    return Ok(None);
                }
            }
        }
        let format = crate::input::format::resolve(format, look)?;
        let mut inspected = crate::input::format::reader(format).inspect(Look {
            conditions: &by_content,
            ..look
        })?;
        // A folder's value stands in for a column of the same name.
        let lookup = Lookup::new(folders.iter().map(|(name, _)| name));
        inspected
            .fields
            .retain(|field| folders.is_empty() || lookup.find(field.name()).is_none());
        inspected.fields.extend(
            folders
                .into_iter()
                .map(|(name, _)| Field::new(name, DataType::Utf8, true)),
        );
        Ok(Some((format, inspected)))
    }

    /// How many rows of a part pass the filters.
    fn passing(&self, storage: &Storage, part: &FilePiece) -> Result<u64> {
        let steps: Vec<PlanStep> = self.plan.filters().cloned().map(PlanStep::Filter).collect();
        if steps.is_empty() {
            return Ok(part.piece.rows);
        }
        let (names, mut rows): (BTreeSet<String>, _) = (steps.iter().flat_map(PlanStep::columns).collect(), 0);
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        self.run(
            storage,
            part,
            &names,
            &operators(&steps)?,
            &mut vec![OperatorUsage::default(); steps.len() + 1],
            &mut |batch| {
                rows += batch.rows() as u64;
                Ok(())
            },
        )?;
        Ok(rows)
    }

    /// Reads the files' schemas and cuts them into splits of about `split_bytes`, in order.
    ///
    /// `hints` are names that the files probably have, which help to find a header below a title.
    pub fn open(
        storage: &Storage,
        files: &[Pinned],
        input: &Input,
        plan: Plan,
        hints: &[String],
        split_bytes: u64,
    ) -> Result<(Self, Header)> {
        let nulls = input
            .csv
            .null_values
            .clone()
            .unwrap_or_else(|| policyjob_learn::data::text::NULLS.map(String::from).into());
        let conditions: Vec<_> = plan
            .pruning()
            .into_iter()
            .map(|sql| Expression::new(sql, Some(Type::Boolean)))
            .collect::<Result<_, _>>()?;
        let conditions = &conditions.iter().collect::<Vec<_>>();
        let (mut header, mut parts, mut left) = (Header::default(), Vec::new(), plan.limit());
        header.derived = plan.derived().map(|(name, _)| name.clone()).collect();
        let (stops_early, filtered) = (plan.stops_early(), plan.is_filtered());
        let mut source = Self {
            plan,
            all_columns: Vec::new(),
            nulls,
            files: Vec::new(),
            splits: Vec::new(),
            pruned: 0,
        };
        // Schemas are dropped chunk by chunk, since a wide one repeated for every file would fill the memory.
        for files in files.chunks(if stops_early { 1 } else { 256 }) {
            let enough = left.filter(|_| stops_early && !filtered).unwrap_or(u64::MAX);
            let look = |file: &Pinned| {
                source.inspect(
                    Look {
                        storage,
                        file,
                        csv: &input.csv,
                        bytes: split_bytes,
                        hints,
                        enough,
                        conditions,
                    },
                    input.format,
                )
            };
            for (file, found) in files.iter().zip(overlapped(files, look)?) {
                source.pruned += found.as_ref().map_or(1, |(_, found)| found.pruned);
                let Some((
                    format,
                    Inspected {
                        fields,
                        pieces,
                        dialect,
                        omits_nulls,
                        ..
                    },
                )) = found
                else {
                    continue;
                };
                header.add(&file.address, &fields, !omits_nulls);
                source.files.push(InputFile {
                    pinned: file.clone(),
                    format,
                    dialect,
                });
                if left.is_some() && !pieces.is_empty() {
                    source.require(&header, source.plan.filters().cloned().map(PlanStep::Filter))?;
                }
                for piece in pieces {
                    let mut part = FilePiece {
                        file: source.files.len() - 1,
                        piece,
                        take: u64::MAX,
                    };
                    match &mut left {
                        Some(0) if stops_early => break,
                        Some(left) => {
                            part.take = source.passing(storage, &part)?.min(*left);
                            *left -= part.take;
                        }
                        None => {}
                    }
                    parts.extend((part.take > 0 || !stops_early).then_some(part));
                }
            }
            if stops_early && left == Some(0) {
                break;
            }
        }
        source.cut(parts, split_bytes)?;
        source.all_columns.clone_from(&header.names);
        Ok((source, header))
    }

    fn cut(&mut self, parts: Vec<FilePiece>, split_bytes: u64) -> Result<()> {
        let mut room = 0;
        for part in parts {
            let weight = part.piece.weight;
            match self.splits.last_mut() {
                Some(split) if weight <= room => split.push(part),
                _ => {
                    self.splits.push(vec![part]);
                    room = split_bytes;
                }
            }
            room = room.saturating_sub(weight);
        }
        let field = &self.plan.field;
        match (self.splits.len(), self.files.first()) {
            (0, Some(file)) if !self.plan.is_filtered() => {
                refuse!(
                    "{field}: {} is empty: it has column names but no rows",
                    file.pinned.address
                )
            }
            (0, _) => Err(self.empty()),
            (1..=MAX_SPLITS, _) => Ok(()),
            (splits, _) => refuse!(
                "{field}: the files make {} splits, and one job reads at most {}",
                count(splits as u64),
                count(MAX_SPLITS as u64)
            ),
        }
    }
}
