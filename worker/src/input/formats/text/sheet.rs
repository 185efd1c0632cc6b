//! One sheet of a workbook as CSV text, with its rows on the lines of their numbers.

use std::io::Cursor;

use bytes::Bytes;
use calamine::{Data, Range, Reader, SheetType, SheetVisible, Sheets, open_workbook_auto_from_rs};
use chrono::NaiveTime;
use policyjob_learn::phrase::{list, quote, suggestion};
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};

use crate::input::catch_complaint;
use crate::input::formats::cache::FileAccess;

/// A workbook is held in memory whole, where it takes many times its compressed size.
const MAX_WORKBOOK_BYTES: u64 = 64 << 20;

struct OpenWorkbook<'a> {
    address: &'a str,
    sheets: Sheets<Cursor<Bytes>>,
}

struct SheetCells {
    name: String,
    cells: Range<Data>,
}

struct SheetText(Bytes);

/// The named sheet, or else the only one with data.
pub(super) fn text(access: FileAccess, sheet: Option<&str>) -> Result<Bytes> {
    let text = access.cached(|| {
        let mut workbook = OpenWorkbook::open(access)?;
        let sheet = match sheet {
            Some(name) => workbook.named_sheet(name)?,
            None => workbook.only_sheet()?,
        };
        workbook.check_calculated(&sheet)?;
        Ok(SheetText(to_csv(&sheet.cells).map_err(Failure::bug)?))
    })?;
    Ok(text.0.clone())
}

impl<'a> OpenWorkbook<'a> {
    fn open(FileAccess { storage, file, .. }: FileAccess<'a>) -> Result<Self> {
        let address = &file.address;
        if file.size > MAX_WORKBOOK_BYTES {
            refuse!(
                "{address} is a zip archive or a workbook of more than {} MiB; unpack it, or save it as CSV",
                MAX_WORKBOOK_BYTES >> 20
            );
        }
        let bytes = storage.read_range(file, 0..file.size)?;
        let Ok(sheets) = catch_complaint(|| open_workbook_auto_from_rs(Cursor::new(bytes))) else {
            refuse!(
                "{address} is a zip archive, or a workbook that is damaged or has a password; unpack it, or save it again"
            );
        };
        Ok(Self { address, sheets })
    }

    fn unreadable(&self, sheet: &str, cause: &str) -> Failure {
        Failure::Invalid(format!(
            "{}, sheet {}, cannot be read: {cause}",
            self.address,
            quote(sheet)
        ))
    }

    fn read_sheet(&mut self, name: String) -> Result<SheetCells> {
        let cells = catch_complaint(|| self.sheets.worksheet_range(&name));
        let cells = cells.map_err(|cause| self.unreadable(&name, &cause))?;
        Ok(SheetCells { name, cells })
    }

    /// Letter case does not count, as in Excel.
    fn named_sheet(&mut self, wanted: &str) -> Result<SheetCells> {
        let names = self.sheets.sheet_names();
        match names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase()) {
            Some(name) => self.read_sheet(name.clone()),
            None => refuse!(
                "{} has no sheet {}\n  its sheets are: {}{}",
                self.address,
                quote(wanted),
                list(names.iter().map(|name| quote(name))),
                suggestion(wanted, names.iter().map(String::as_str))
            ),
        }
    }

    fn only_sheet(&mut self) -> Result<SheetCells> {
        let mut names = Vec::new();
        let mut last = None;
        for sheet in self.sheets.sheets_metadata().to_vec() {
            if sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible {
                let sheet = self.read_sheet(sheet.name)?;
                if !sheet.cells.is_empty() {
                    names.push(quote(&sheet.name));
                    last = Some(sheet);
                }
            }
        }
        match last {
            None => refuse!("{} is empty: no visible sheet has data", self.address),
            Some(sheet) if names.len() == 1 => Ok(sheet),
            Some(_) => refuse!(
                "{} has data in several sheets: {}\n  name one with the input's sheet",
                self.address,
                list(names)
            ),
        }
    }

    /// A program other than a spreadsheet saves a formula without its value, which would be read as missing.
    fn check_calculated(&mut self, sheet: &SheetCells) -> Result<()> {
        if !matches!(self.sheets, Sheets::Xlsx(_)) || sheet.cells.cells().all(|(_, _, cell)| *cell != Data::Empty) {
            return Ok(());
        }
        let formulas = catch_complaint(|| self.sheets.worksheet_formula(&sheet.name));
        let formulas = formulas.map_err(|cause| self.unreadable(&sheet.name, &cause))?;
        let (top, left) = formulas.start().unwrap_or_default();
        for (row, column, _) in formulas.used_cells() {
            let (row, column) = (top + row as u32, left + column as u32);
            if sheet
                .cells
                .get_value((row, column))
                .is_none_or(|cell| *cell == Data::Empty)
            {
                let cause = format!(
                    "the formula in row {}, column {} has no value; open the workbook in a spreadsheet, and save it",
                    row + 1,
                    column + 1
                );
                return Err(self.unreadable(&sheet.name, &cause));
            }
        }
        Ok(())
    }
}

/// A length of time, or a time of day alone, is a number of days.
fn cell_text(cell: &Data) -> String {
    let Data::DateTime(moment) = cell else {
        return cell.to_string();
    };
    match moment.as_datetime() {
        Some(_) if moment.is_duration() || moment.as_f64() < 1.0 => moment.as_f64().to_string(),
        Some(moment) if moment.time() == NaiveTime::MIN => moment.date().to_string(),
        Some(moment) => moment.to_string(),
        None => moment.as_f64().to_string(),
    }
}

fn to_csv(cells: &Range<Data>) -> csv::Result<Bytes> {
    let (rows_above, _) = cells.start().unwrap_or_default();
    let mut writer = csv::Writer::from_writer(vec![b'\n'; rows_above as usize]);
    for row in cells.rows() {
        writer.write_record(row.iter().map(cell_text))?;
    }
    Ok(writer.into_inner().map_err(|error| error.into_error())?.into())
}
