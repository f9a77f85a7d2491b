//! Reads a page of a list as it arrives, so that the megabytes of a page are never held at once.

use simdutf8::compat::from_utf8;

use crate::model::scan::{self, Scanner};
use crate::model::{Fields, Kind, Object};

/// How much gathers between two passes. An object that is cut short is scanned again in the next.
const BATCH: usize = 64 << 10;

pub struct Page {
    pub version: String,
    /// Empty on the last page.
    pub next: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ListPart {
    Start,
    Members,
    Items,
    End,
}

pub struct PageReader<'a, Each> {
    kind: &'a Kind,
    fields: &'a Fields,
    each: Each,
    unread: Vec<u8>,
    /// The length of `unread` that calls for a pass.
    due: usize,
    scratch: String,
    place: ListPart,
    has_items: bool,
    page: Option<Page>,
}

impl<'a, Each: FnMut(Object)> PageReader<'a, Each> {
    pub fn new(kind: &'a Kind, fields: &'a Fields, each: Each) -> Self {
        let (unread, scratch) = Default::default();
        Self { kind, fields, each, unread, due: BATCH, scratch, place: ListPart::Start, has_items: false, page: None }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
        if self.unread.len() >= self.due {
            self.pass();
            // Doubling keeps the work linear where one object is huge, or cannot be read.
            self.due = BATCH + 2 * self.unread.len();
        }
    }

    /// `None` for anything but a whole list, so that nothing else can pass for an empty one.
    pub fn finish(mut self) -> Option<Page> {
        self.pass();
        self.page.filter(|_| self.place == ListPart::End && self.has_items)
    }

    fn pass(&mut self) {
        let mut unread = std::mem::take(&mut self.unread);
        // The bytes may end within a character.
        let text = from_utf8(&unread).or_else(|error| from_utf8(&unread[..error.valid_up_to()]));
        let (mut scanner, mut read) = (Scanner::new(text.unwrap_or_default()), 0);
        while let Some(place) = self.step(&mut scanner) {
            (self.place, read) = (place, scanner.position());
        }
        unread.drain(..read);
        self.unread = unread;
    }

    /// Reads one member or item, if all of it is there.
    fn step(&mut self, scanner: &mut Scanner<'_>) -> Option<ListPart> {
        match self.place {
            ListPart::Start => scanner.eat(b'{').then_some(ListPart::Members),
            ListPart::Members => self.member(scanner),
            ListPart::Items if scanner.item()? => {
                (self.each)(Object::scan(self.kind, scanner, self.fields, &mut self.scratch)?);
                Some(ListPart::Items)
            }
            ListPart::Items => Some(ListPart::Members),
            ListPart::End => None,
        }
    }

    fn member(&mut self, scanner: &mut Scanner<'_>) -> Option<ListPart> {
        let Some(name) = scanner.member()? else { return Some(ListPart::End) };
        if name == r#""items""# && scanner.eat(b'[') {
            self.has_items = true;
            return Some(ListPart::Items);
        }
        let value = scanner.value()?;
        // Only what follows a number or `null` shows that it is whole.
        scanner.peek()?;
        self.has_items |= name == r#""items""# && value == "null";
        if name == r#""metadata""# {
            // Some aggregated API servers give no version, and each of their watches is then followed by a list.
            let text = |name| match scan::at(value, &[name]) {
                None | Some("null") => Some(String::new()),
                Some(raw) => scan::string(raw).map(Into::into),
            };
            self.page = Some(Page { version: text("resourceVersion")?, next: text("continue")? });
        }
        Some(ListPart::Members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = r#"{"metadata":{"name":"é","namespace":"b","uid":"u","resourceVersion":"7"},"n":12}"#;

    /// With a pass at the cut.
    fn read(text: &[u8], cut: usize) -> Option<(Vec<String>, String)> {
        let (kind, mut objects) = (Kind::pod(), Vec::new());
        let mut reader = PageReader::new(&kind, &Fields::All, |object| objects.push(object.content().to_owned()));
        reader.push(&text[..cut]);
        reader.pass();
        reader.push(&text[cut..]);
        let page = reader.finish()?;
        Some((objects, page.next))
    }

    #[test]
    fn a_list_reads_the_same_wherever_it_is_cut() {
        let list = format!(r#"{{"n":12, "items": [{POD} , {POD}],"metadata":{{"continue":"c"}}}}"#).into_bytes();
        let pod = Object::parse(&Kind::pod(), POD, &Fields::All).unwrap().content().to_owned();
        for cut in 0..=list.len() {
            assert_eq!(read(&list, cut), Some((vec![pod.clone(); 2], "c".to_owned())), "at {cut}");
        }
    }

    #[test]
    fn nothing_but_a_whole_list_passes_for_one() {
        let list = format!(r#"{{"metadata":{{"resourceVersion":"9"}},"items":[{POD}]}}"#).into_bytes();
        assert!((0..list.len()).all(|end| read(&list[..end], 0).is_none()));
        assert_eq!(read(br#"{"metadata":{},"items":null}"#, 25), Some((Vec::new(), String::new())));
        assert_eq!(read(br#"{"metadata":{},"items":"none"}"#, 0), None);
        assert_eq!(read(br#"{"metadata":{"continue":1},"items":[]}"#, 0), None);
        assert_eq!(read(br#"{"kind":"Status","metadata":{}}"#, 0), None);
        assert_eq!(read(br#"{"metadata":{},"items":[{"metadata":{}}]}"#, 0), None);
        assert_eq!(read(b"{\"metadata\":{},\"items\":[{\"metadata\":{\"name\":\"\xff\"}}]}", 0), None);
    }

    #[test]
    fn little_of_a_long_page_is_held() {
        let (kind, mut count) = (Kind::pod(), 0);
        let mut reader = PageReader::new(&kind, &Fields::All, |_| count += 1);
        reader.push(br#"{"metadata":{},"items":["#);
        for _ in 0..10_000 {
            reader.push(format!("{POD},").as_bytes());
            assert!(reader.unread.len() < 2 * BATCH);
        }
        reader.push(format!("{POD}]}}").as_bytes());
        assert!(reader.finish().is_some());
        assert_eq!(count, 10_001);
    }
}
