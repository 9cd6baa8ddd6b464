//! Messages on a byte stream: one per line, or after `Content-Length` headers as in LSP.

use std::io::{self, ErrorKind};

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// The largest request, in bytes.
pub const MAX_REQUEST: usize = 4 << 20;
/// The largest reply, in bytes.
pub const MAX_REPLY: usize = 128 << 20;

const MAX_HEADER: usize = 1024;
const MAX_HEADERS: usize = 16;

/// How the messages on a stream are separated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// One message on each line.
    Lines,
    /// A `Content-Length` header before each message.
    Headers,
}

impl Framing {
    /// Detects the framing from the first byte, without consuming it. `None` if there is none.
    pub async fn detect(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Self>> {
        let first = stream.fill_buf().await?.first();
        Ok(first
            .map(|byte| if byte.eq_ignore_ascii_case(&b'c') { Self::Headers } else { Self::Lines }))
    }

    /// The next message, or `None` at the end. After an error the stream is of no further use.
    pub async fn read(
        self,
        stream: &mut (impl AsyncBufRead + Unpin),
        max: usize,
    ) -> io::Result<Option<Vec<u8>>> {
        let longest = if self == Self::Lines { max } else { MAX_HEADER };
        let mut line = loop {
            match read_line(stream, longest).await? {
                Some(line) if line.is_empty() => {}
                Some(line) => break line,
                None => return Ok(None),
            }
        };
        if self == Self::Lines {
            return Ok(Some(line));
        }

        let mut length = None;
        for _ in 0..MAX_HEADERS {
            if line.is_empty() {
                return read_body(stream, length, max).await.map(Some);
            }
            if let Some((name, value)) = String::from_utf8_lossy(&line).split_once(':')
                && name.eq_ignore_ascii_case("content-length")
            {
                length = value.trim().parse().ok();
            }
            line = read_line(stream, MAX_HEADER).await?.ok_or(ErrorKind::UnexpectedEof)?;
        }
        Err(invalid("too many headers".into()))
    }

    /// Frames one message. `json` must be compact, with no line break.
    pub fn encode(self, json: &str) -> String {
        match self {
            Self::Lines => format!("{json}\n"),
            Self::Headers => format!("Content-Length: {}\r\n\r\n{json}", json.len()),
        }
    }
}

async fn read_line(
    stream: &mut (impl AsyncBufRead + Unpin),
    max: usize,
) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    if stream.take(max as u64 + 1).read_until(b'\n', &mut line).await? == 0 {
        return Ok(None);
    }
    if line.len() > max && !line.ends_with(b"\n") {
        return Err(too_large(max));
    }
    line.truncate(line.trim_ascii_end().len());
    Ok(Some(line))
}

async fn read_body(
    stream: &mut (impl AsyncBufRead + Unpin),
    length: Option<usize>,
    max: usize,
) -> io::Result<Vec<u8>> {
    let length = length.ok_or_else(|| invalid("no valid Content-Length header".into()))?;
    if length > max {
        return Err(too_large(max));
    }
    // Memory follows the bytes that arrive, not the length that was claimed.
    let mut body = Vec::new();
    if stream.take(length as u64).read_to_end(&mut body).await? < length {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(body)
}

fn too_large(max: usize) -> io::Error {
    invalid(format!("the message is over the limit of {max} bytes"))
}

fn invalid(message: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const MAX: usize = 32;

    /// The messages in `bytes`, and the error that ended them.
    fn read_all(mut bytes: &[u8]) -> (Vec<Vec<u8>>, Option<String>) {
        let read = async {
            let mut messages = Vec::new();
            let Some(framing) = Framing::detect(&mut bytes).await.unwrap() else {
                return (messages, None);
            };
            loop {
                match framing.read(&mut bytes, MAX).await {
                    Ok(Some(message)) => messages.push(message),
                    other => return (messages, other.err().map(|error| error.to_string())),
                }
            }
        };
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(read)
    }

    #[test]
    fn both_framings_are_read() {
        let too_large = Some("the message is over the limit of 32 bytes");
        let cases: [(&str, &[&str], Option<&str>); 8] = [
            ("1\n\n2\r\n3", &["1", "2", "3"], None),
            ("Content-Length: 2\r\n\r\né", &["é"], None),
            (
                "content-type: x\ncontent-length:1\n\n1\r\nContent-Length: 1\r\n\r\n2",
                &["1", "2"],
                None,
            ),
            (&format!("{}\n", "x".repeat(32)), &[&"x".repeat(32)], None),
            (&"x".repeat(33), &[], too_large),
            ("Content-Length: 33\r\n\r\n", &[], too_large),
            ("Content-Length: -1\r\n\r\n", &[], Some("no valid Content-Length header")),
            ("Content-Length: 5\r\n\r\nab", &[], Some("unexpected end of file")),
        ];
        for (input, messages, error) in cases {
            let messages = messages.iter().map(|message| message.as_bytes().to_vec()).collect();
            assert_eq!(read_all(input.as_bytes()), (messages, error.map(String::from)), "{input}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_bytes_give_bounded_messages(
            prefix in "(Content-Length: [0-9]{1,21}\r\n\r\n)?",
            bytes in prop::collection::vec(any::<u8>(), 0..300),
        ) {
            let (messages, _) = read_all(&[prefix.as_bytes(), &bytes].concat());
            prop_assert!(messages.iter().all(|message| message.len() <= MAX));
        }

        #[test]
        fn what_is_encoded_is_read_back(texts in prop::collection::vec("\\[\\PC{0,6}\\]", 0..5)) {
            for framing in [Framing::Lines, Framing::Headers] {
                let bytes: String = texts.iter().map(|text| framing.encode(text)).collect();
                let expected = texts.iter().map(|text| text.clone().into_bytes()).collect();
                prop_assert_eq!(read_all(bytes.as_bytes()), (expected, None));
            }
        }
    }
}
