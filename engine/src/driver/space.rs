//! The room that a driver has reserved in the shuffle services, where other jobs share them.
//!
//! A job asks for more only while it holds next to no shards. So no job waits for room with room in its hands, and no
//! two can wait for each other.

use super::event::SpaceRequest;

/// A job that is refused shards within what it has reserved asks for this many times as much.
const GROWTH: u64 = 4;

#[derive(Default)]
pub(crate) struct Reservation {
    /// Whether anyone grants room. If not, the job has all that there is.
    pub is_needed: bool,
    wanted: u64,
    /// It is less than was wanted if that is more than any job may have.
    granted: Option<u64>,
}

impl Reservation {
    pub fn want_at_least(&mut self, bytes: u64) {
        if self.is_needed && bytes > self.wanted {
            self.wanted = bytes;
            self.granted = None;
        }
    }

    pub fn is_granted(&self) -> bool {
        self.wanted == 0 || self.granted.is_some()
    }

    pub fn grant(&mut self, wanted: u64, bytes: u64) {
        if wanted == self.wanted {
            self.granted = Some(bytes);
        }
    }

    pub fn release(&mut self) {
        self.wanted = 0;
        self.granted = None;
    }

    /// Asks for more, unless it has the most that it can get, and says whether it did.
    pub fn grow(&mut self) -> bool {
        let has_all_it_wanted = self.granted == Some(self.wanted);
        if has_all_it_wanted {
            self.want_at_least(self.wanted.saturating_mul(GROWTH));
        }
        has_all_it_wanted
    }

    pub fn request(&self) -> SpaceRequest {
        SpaceRequest {
            bytes: self.wanted,
            is_granted: self.is_granted(),
        }
    }
}
