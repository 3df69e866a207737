//! The JAAS line in which Kafka's settings hold users and passwords, read as Java reads it.
//!
//! ```text
//! org.example.LoginModule required username="alice" password="secret";
//! ```
//!
//! No error quotes the line, since any part of it may be a password.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

use super::Secret;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

pub type Options = BTreeMap<String, Secret>;

#[derive(Debug, PartialEq)]
pub struct Jaas {
    /// The Java class, without its package.
    pub module: String,
    pub options: Options,
}

/// Each completes "NAME is not valid: ...".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidJaas {
    #[error("it must start with a login module and the word required")]
    Start,
    #[error("its option number {0} is not of the form name=\"value\"")]
    Option(usize),
    #[error("it must end with a semicolon")]
    Unfinished,
    #[error("it must have nothing after its first semicolon")]
    Trailing,
}

#[derive(PartialEq)]
enum Token {
    /// A word, or what stood in quotes.
    Text(String),
    /// A digit counts as one too: Java reads a number there, which no place accepts.
    Sign(char),
}

/// Follows `java.io.StreamTokenizer`, as Kafka sets that up.
struct Tokens<'a>(Peekable<Chars<'a>>);

impl Jaas {
    pub fn parse(line: &str) -> Result<Self, InvalidJaas> {
        let mut tokens = Tokens::of(line);
        let (Some(Token::Text(class)), Some(Token::Text(flag))) = (tokens.next(), tokens.next())
        else {
            return Err(InvalidJaas::Start);
        };
        if !FLAGS.contains(&flag.to_ascii_lowercase().as_str()) {
            return Err(InvalidJaas::Start);
        }
        let (options, has_semicolon) = read_options(&mut tokens)?;
        match (has_semicolon, tokens.next()) {
            (false, _) => Err(InvalidJaas::Unfinished),
            (true, Some(_)) => Err(InvalidJaas::Trailing),
            (true, None) => Ok(Self {
                module: class.rsplit('.').next().unwrap_or_default().into(),
                options,
            }),
        }
    }
}

/// Options alone, with no module before them.
pub fn parse_options(text: &str) -> Result<Options, InvalidJaas> {
    let mut tokens = Tokens::of(text);
    let (options, _) = read_options(&mut tokens)?;
    (tokens.next()).map_or(Ok(options), |_| Err(InvalidJaas::Trailing))
}

/// Also says whether a semicolon ended them.
fn read_options(tokens: &mut Tokens<'_>) -> Result<(Options, bool), InvalidJaas> {
    let (mut options, mut number) = (Options::new(), 0);
    loop {
        number += 1;
        let name = match tokens.next() {
            None => return Ok((options, false)),
            Some(Token::Sign(';')) => return Ok((options, true)),
            name => name,
        };
        match (name, tokens.next(), tokens.next()) {
            (Some(Token::Text(name)), Some(Token::Sign('=')), Some(Token::Text(value))) => {
                options.insert(name, Secret::new(value));
            }
            _ => return Err(InvalidJaas::Option(number)),
        }
    }
}

impl<'a> Tokens<'a> {
    fn of(text: &'a str) -> Self {
        Self(text.chars().peekable())
    }

    /// A lone slash starts a comment too.
    fn skip_comment(&mut self) {
        if self.0.next_if_eq(&'*').is_some() {
            while (self.0.next()).is_some_and(|c| c != '*' || self.0.next_if_eq(&'/').is_none()) {}
        } else {
            while self.0.next_if(|&c| !ends_line(c)).is_some() {}
        }
    }

    fn word(&mut self, first: char) -> String {
        let continues = |&c: &char| starts_word(c) || c.is_ascii_digit() || c == '.' || c == '-';
        let rest = std::iter::from_fn(|| self.0.next_if(continues));
        std::iter::once(first).chain(rest).collect()
    }

    /// The end of a line closes a quote.
    fn quoted(&mut self, quote: char) -> String {
        let mut text = String::new();
        while let Some(character) = self.0.next_if(|&c| !ends_line(c)).filter(|&c| c != quote) {
            match character {
                '\\' => text.extend(self.escaped()),
                plain => text.push(plain),
            }
        }
        text
    }

    fn escaped(&mut self) -> Option<char> {
        Some(match self.0.next()? {
            first @ '0'..='7' => {
                let digits = std::iter::from_fn(|| self.0.next_if(|c| c.is_digit(8)));
                let digits = digits.take(if first <= '3' { 2 } else { 1 });
                let value = |digit: char| digit as u8 - b'0';
                char::from(digits.fold(value(first), |sum, digit| sum << 3 | value(digit)))
            }
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other => other,
        })
    }
}

impl Iterator for Tokens<'_> {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        loop {
            match self.0.next()? {
                ..=' ' => {}
                '/' => self.skip_comment(),
                quote @ ('"' | '\'') => return Some(Token::Text(self.quoted(quote))),
                first if starts_word(first) => return Some(Token::Text(self.word(first))),
                sign => return Some(Token::Sign(sign)),
            }
        }
    }
}

fn starts_word(character: char) -> bool {
    character.is_ascii_alphabetic() || matches!(character, '_' | '$' | '\u{a0}'..)
}

fn ends_line(character: char) -> bool {
    matches!(character, '\n' | '\r')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(text: &str) -> Result<Vec<String>, InvalidJaas> {
        let jaas = Jaas::parse(&format!("a.b.Module Required {text}"))?;
        assert_eq!(jaas.module, "Module");
        let show = |(name, value): (&String, &Secret)| format!("{name}|{}", value.expose());
        Ok(jaas.options.iter().map(show).collect())
    }

    #[test]
    fn words_quotes_escapes_and_comments_are_read_as_java_reads_them() {
        let text = r#"a=plain-1.x b = 'it "is"; //' /* c="no" **/ "user_d@e"="\"\\\101\477\t\q"
            f="first" // g="no"
            f=é$ ; / rest"#;
        let expected = [
            "a|plain-1.x",
            "b|it \"is\"; //",
            "f|é$",
            "user_d@e|\"\\A'7\tq",
        ];
        assert_eq!(options(text).unwrap(), expected);
        assert_eq!(options(";"), Ok(vec![]));
    }

    #[test]
    fn what_java_refuses_is_refused() {
        assert_eq!(options("a=b c=123;"), Err(InvalidJaas::Option(2)));
        assert_eq!(options("a=b@c;"), Err(InvalidJaas::Option(2)));
        assert_eq!(options("a;"), Err(InvalidJaas::Option(1)));
        assert_eq!(options("a=\"b;"), Err(InvalidJaas::Unfinished));
        assert_eq!(options("; Other required;"), Err(InvalidJaas::Trailing));
        assert_eq!(Jaas::parse("Module a=b;"), Err(InvalidJaas::Start));
        assert_eq!(Jaas::parse(""), Err(InvalidJaas::Start));
    }
}
