//! A connection between two nodes that carries our own messages, in both directions at once.
//!
//! Each side first says which versions of the conversation it knows, and both then use the highest
//! that they share. After that, a message is its length in four bytes and its body.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{Buf, BufMut};

use super::stream::{Stream, invalid};
use crate::protocol::{self, Chunks, Version, Wire};

const GREETING_BYTES: usize = 8;

/// One kind of conversation.
pub struct Terms {
    pub tag: [u8; 4],
    pub versions: RangeInclusive<i16>,
    pub message_bytes_max: usize,
    /// Both sides speak well within this, so a peer that does not is cut off.
    pub silence_max: Duration,
}

/// One task may send while another receives.
pub struct Channel {
    stream: Stream,
    terms: &'static Terms,
    version: Version,
}

impl Channel {
    pub async fn open(stream: Stream, terms: &'static Terms) -> io::Result<Self> {
        let channel = Self::new(stream, terms);
        channel.greet().await?;
        channel.agree().await
    }

    /// On a listener that speaks Kafka's protocol, `opening` asks for the conversation. Nothing
    /// follows it before the other side has spoken, since that may have read past it.
    pub async fn open_after(
        opening: &Chunks,
        stream: Stream,
        terms: &'static Terms,
    ) -> io::Result<Self> {
        let channel = Self::new(stream, terms);
        channel.stream.write(opening).await?;
        let channel = channel.agree().await?;
        channel.greet().await?;
        Ok(channel)
    }

    fn new(stream: Stream, terms: &'static Terms) -> Self {
        Self {
            stream,
            terms,
            version: Version::flexible(0),
        }
    }

    async fn greet(&self) -> io::Result<()> {
        let mut greeting = self.terms.tag.to_vec();
        greeting.put_i16(*self.terms.versions.start());
        greeting.put_i16(*self.terms.versions.end());
        self.stream.write(&Chunks(vec![greeting.into()])).await
    }

    /// Reads the other side's greeting.
    async fn agree(mut self) -> io::Result<Self> {
        let terms = self.terms;
        let (oldest, newest) = terms.versions.clone().into_inner();
        let mut theirs = self.stream.read(GREETING_BYTES).await?;
        if theirs.split_to(terms.tag.len())[..] != terms.tag {
            return Err(invalid("it speaks another protocol; check the addresses"));
        }
        let (their_oldest, their_newest) = (theirs.get_i16(), theirs.get_i16());
        self.version = Version::flexible(newest.min(their_newest));
        if self.version.number < oldest.max(their_oldest) {
            return Err(invalid(format!(
                "it speaks versions {their_oldest} to {their_newest}, and this release {oldest} to \
                 {newest}"
            )));
        }
        Ok(self)
    }

    /// If this is dropped before it ends, the channel is of no further use.
    pub async fn send(&self, message: &impl Wire) -> io::Result<()> {
        (self
            .stream
            .write(&protocol::encode_frame(message, self.version)))
        .await
    }

    /// If this is dropped before it ends, the channel is of no further use.
    pub async fn receive<T: Wire>(&self) -> io::Result<T> {
        let frame = self.stream.read_frame(self.terms.message_bytes_max).await?;
        T::from_bytes(&frame, self.version).map_err(invalid)
    }
}
