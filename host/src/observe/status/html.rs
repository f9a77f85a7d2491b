//! Writing HTML so that no text can become markup: only a literal is markup, and every argument is escaped.

use std::fmt::{self, Display, Write};

/// Appends to a `String`. `concat!` keeps the literal from capturing a variable, which would go unescaped.
macro_rules! html {
    ($out:expr, $markup:literal $(, $text:expr)* $(,)?) => {
        $out.push_str(&format!(concat!($markup) $(, $crate::observe::status::html::Escaped(&$text))*))
    };
}

pub(super) use html;

pub struct Escaped<T>(pub T);

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            _ => f.write_char(c),
        })
    }
}

/// A count with its thousands set apart.
pub struct Count(pub u64);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            count @ ..1000 => write!(f, "{count}"),
            count => write!(f, "{},{:03}", Count(count / 1000), count % 1000),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_stay_text() {
        let mut out = String::new();
        html!(out, "<a title=\"{}\">{}</a>", "\"'><b>&", Count(1_002_030));
        assert_eq!(out, "<a title=\"&quot;&#39;&gt;&lt;b&gt;&amp;\">1,002,030</a>");
    }
}
