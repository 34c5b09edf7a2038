//! Cuts a reply into its objects as the bytes come, so that a list of any length takes the memory of one.

/// Of one object, and of all that lies outside them.
pub const OBJECT_LIMIT: usize = 4 << 20;

/// What lies outside the objects is past the limit.
#[derive(Debug, PartialEq)]
pub struct TooLarge;

#[derive(Default)]
pub struct Splitter {
    /// The brackets that are open around each object.
    around: &'static [u8],
    /// The outermost brackets that are open, as many as `around` has at most.
    open: Vec<u8>,
    depth: usize,
    in_text: bool,
    escaped: bool,
    object: Vec<u8>,
    rest: Vec<u8>,
}

impl Splitter {
    /// For the items of a list.
    pub fn of_list() -> Splitter {
        Splitter { around: b"{[", ..Splitter::default() }
    }

    /// For the events of a watch.
    pub fn of_stream() -> Splitter {
        Splitter::default()
    }

    /// Takes from `bytes` up to the end of the next object, or all of them. An object past the limit is cut there.
    pub fn next(&mut self, bytes: &mut &[u8]) -> Result<Option<Vec<u8>>, TooLarge> {
        while let Some(&byte) = bytes.split_off_first() {
            let begins = !self.in_text && byte == b'{' && self.depth == self.around.len() && self.open == self.around;
            if begins || !self.object.is_empty() {
                self.object.extend((self.object.len() <= OBJECT_LIMIT).then_some(byte));
            } else if self.in_text || !byte.is_ascii_whitespace() {
                self.rest.push(byte);
            }
            if self.rest.len() > OBJECT_LIMIT {
                return Err(TooLarge);
            }
            self.note(byte);
            if self.depth == self.around.len() && !self.object.is_empty() {
                self.rest.extend((self.depth > 0).then_some(b'0'));
                return Ok(Some(std::mem::take(&mut self.object)));
            }
        }
        Ok(None)
    }

    /// What lay outside the objects. In a list each has left a 0, so that it is JSON if the whole was.
    pub fn rest(&self) -> &[u8] {
        &self.rest
    }

    fn note(&mut self, byte: u8) {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' if self.in_text => self.escaped = true,
            b'"' => self.in_text = !self.in_text,
            _ if self.in_text => {}
            b'{' | b'[' => {
                self.open.extend((self.depth < self.around.len()).then_some(byte));
                self.depth += 1;
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.open.truncate(self.depth);
            }
            _ => {}
        }
    }
}
