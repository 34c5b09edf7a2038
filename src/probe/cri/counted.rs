//! A reply whose entries are counted as they are decoded, since two bytes on the wire can take hundreds in memory.

use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, skip_field};
use prost::{DecodeError, Message};

pub const ENTRY_LIMIT: usize = 50_000;

#[derive(Default)]
pub struct Counted<M> {
    message: M,
    entries: usize,
}

impl<M> Counted<M> {
    pub fn within_limit(self) -> Option<M> {
        (self.entries <= ENTRY_LIMIT).then_some(self.message)
    }
}

impl<M: Message> Message for Counted<M> {
    fn merge_field(
        &mut self,
        tag: u32,
        kind: WireType,
        bytes: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        self.entries += 1;
        if self.entries > ENTRY_LIMIT {
            return skip_field(kind, tag, bytes, context);
        }
        self.message.merge_field(tag, kind, bytes, context)
    }

    fn encode_raw(&self, bytes: &mut impl BufMut) {
        self.message.encode_raw(bytes);
    }

    fn encoded_len(&self) -> usize {
        self.message.encoded_len()
    }

    fn clear(&mut self) {
        self.message.clear();
        self.entries = 0;
    }
}
