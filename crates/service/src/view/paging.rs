//! Long lists, a page at a time.

use serde::Deserialize;
use slowhound_model::error::{Error, Result};
use utoipa::IntoParams;

pub const MAX_IN_A_PAGE: usize = 200;

#[derive(Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the page before.
    #[param(minimum = 0)]
    pub cursor: Option<i64>,
    #[param(minimum = 1, maximum = 200, default = 50)]
    pub limit: Option<usize>,
}

impl Paging {
    pub fn first(limit: usize) -> Self {
        Self { cursor: None, limit: Some(limit) }
    }

    pub fn limit(self) -> Result<usize> {
        match (self.limit.unwrap_or(50), self.cursor) {
            (_, Some(..0)) => Err(Error::input("`cursor` is below zero")),
            (limit @ 1..=MAX_IN_A_PAGE, _) => Ok(limit),
            _ => Err(Error::input(format!("`limit` must be from 1 to {MAX_IN_A_PAGE}"))),
        }
    }

    /// The page of a list that has the newest first holds only ids below this.
    pub fn before(self) -> i64 {
        self.cursor.unwrap_or(i64::MAX)
    }

    /// With the next page's cursor. What is added meanwhile shifts no page.
    pub fn by_id<T>(
        self,
        newest_first: impl IntoIterator<Item = T>,
        id_of: impl Fn(&T) -> i64,
    ) -> Result<(Vec<T>, Option<i64>)> {
        let (limit, older) = (self.limit()?, newest_first.into_iter());
        let mut page: Vec<T> =
            older.filter(|it| id_of(it) < self.before()).take(limit + 1).collect();
        let has_more = page.len() > limit;
        page.truncate(limit);
        let next = page.last().filter(|_| has_more).map(id_of);
        Ok((page, next))
    }

    /// For a list without ids.
    pub fn by_place<T>(self, all: impl IntoIterator<Item = T>) -> Result<(Vec<T>, Option<i64>)> {
        let (limit, start) = (self.limit()?, self.cursor.unwrap_or(0));
        let mut rest = all.into_iter().skip(start as usize);
        let page = rest.by_ref().take(limit).collect();
        Ok((page, rest.next().map(|_| start + limit as i64)))
    }
}
