//! A description as HTML, with nothing in it that runs or loads.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{CowStr, Event, LinkType, Options, Parser, Tag, TagEnd, html};

pub fn render(markdown: &str) -> Markup {
    let events =
        Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            // An image would be fetched from another host, so it becomes a link.
            Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
                let is_harmless = link_type == LinkType::Email
                    || ["https://", "http://", "mailto:"].iter().any(|scheme| dest_url.starts_with(scheme));
                let nothing = || CowStr::Borrowed("");
                Event::Start(Tag::Link {
                    link_type,
                    dest_url: if is_harmless { dest_url } else { "#".into() },
                    title: nothing(),
                    id: nothing(),
                })
            }
            Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
            // The page's own headings are its outline.
            Event::Start(Tag::Heading { .. }) => Event::Html("<p><strong>".into()),
            Event::End(TagEnd::Heading(_)) => Event::Html("</strong></p>".into()),
            other => other,
        });
    let mut out = String::new();
    html::push_html(&mut out, events);
    PreEscaped(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_is_drawn_but_html_scripts_and_images_are_not() {
        let drawn = render(
            "**a** <b onclick=x> [b](javascript:alert(1)) ![c](https://example.com/c.png)\n\n<script>x</script>",
        )
        .0;
        let wanted = "<p><strong>a</strong> &lt;b onclick=x&gt; <a href=\"#\">b</a> <a href=\"https://example.com/c.png\">c</a></p>\n\
            &lt;script&gt;x&lt;/script&gt;";
        assert_eq!(drawn, wanted);
    }
}
