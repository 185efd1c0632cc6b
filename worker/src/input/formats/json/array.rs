//! A JSON array as JSON Lines. Each byte keeps its offset, so the array is cut into pieces as lines are.

use std::io::{self, Read};

/// Blanks an array's brackets and line breaks, and puts a line break for each comma between its items.
pub(super) struct ArrayAsLines<R> {
    text: R,
    /// How many brackets and braces are open, the array's own included.
    depth: usize,
    has_opened: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl<R> ArrayAsLines<R> {
    /// `offset` is 0, or lies between two items.
    pub(super) fn new(text: R, offset: u64) -> Self {
        Self {
            text,
            depth: usize::from(offset > 0),
            has_opened: offset > 0,
            is_in_string: false,
            is_escaped: false,
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.depth == 0
    }

    fn rewrite(&mut self, byte: u8) -> u8 {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            return byte;
        }
        match (byte, self.depth) {
            (b'\n' | b'\r', _) => return b' ',
            (b',', 1) => return b'\n',
            (b'[', 0) if !self.has_opened => {
                self.has_opened = true;
                self.depth = 1;
                return b' ';
            }
            (b']', 1) => {
                self.depth = 0;
                return b' ';
            }
            // Whatever follows the array stays on its last line, where the parser refuses it.
            (_, 0) => {}
            (b'"', _) => self.is_in_string = true,
            (b'[' | b'{', _) => self.depth += 1,
            (b']' | b'}', _) => self.depth -= 1,
            _ => {}
        }
        byte
    }
}

impl<R: Read> Read for ArrayAsLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.text.read(buffer)?;
        for byte in &mut buffer[..read] {
            *byte = self.rewrite(*byte);
        }
        Ok(read)
    }
}
