//! A document as one page that needs no other file and runs no script.

use slowhound_model::text::markup_escaped as escaped;

use super::blocks::{Block, Cell, Document, Grid, Layout};
use super::chart::Chart;

pub const STYLE: &str = include_str!("page.css");

/// Shorter text, such as a hash or a machine's name, is kept on one line.
const LONGEST_UNBROKEN: usize = 24;

/// Records with more columns do not fit beside each other.
const MAX_COLUMNS: usize = 9;

pub fn write(document: &Document) -> String {
    let (title, body) = (escaped(&document.title), html_body(document, ""));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>\n<main>\n<h1>{title}</h1>\n\
         {body}</main>\n</body>\n</html>\n"
    )
}

/// All that stands below the title, in the page at `address`.
pub fn html_body(document: &Document, address: &str) -> String {
    let address = escaped(address);
    let (mut contents, mut body) = (Vec::new(), String::new());
    let mut heading = |text: &str| {
        let (number, text) = (contents.len() + 1, escaped(text));
        contents.push(format!("<a href=\"{address}#part-{number}\">{text}</a>"));
        format!("<h2 id=\"part-{number}\">{text}</h2>\n")
    };
    for block in &document.blocks {
        body += &match block {
            Block::Heading(text) => heading(text),
            Block::Subheading(text) => format!("<h3>{}</h3>\n", escaped(text)),
            Block::Paragraph(text) => format!("<p>{}</p>\n", escaped(text)),
            Block::Warning(text) => {
                format!("<p class=\"warning\"><strong>Warning:</strong> {}</p>\n", escaped(text))
            }
            Block::List(items) => {
                let items = items.iter().map(|item| format!("<li>{}</li>\n", escaped(item)));
                format!("<ul>\n{}</ul>\n", items.collect::<String>())
            }
            Block::Table(grid @ Grid { layout: Layout::Records(lead), headings, .. })
                if headings.len() > MAX_COLUMNS =>
            {
                cards(grid, *lead)
            }
            Block::Table(grid) => table(grid),
            Block::Charts(title, charts) => {
                let charts: String = charts.iter().map(Chart::to_svg).collect();
                let title = title.map(&mut heading).unwrap_or_default();
                format!("{title}<div class=\"charts\">\n{charts}</div>\n")
            }
        };
    }
    format!("<nav>\n{}\n</nav>\n{body}", contents.join("\n"))
}

fn table(grid: &Grid) -> String {
    let skipped = usize::from(grid.layout == Layout::Grouped);
    let headings = &grid.headings[skipped..];
    let heading = |heading: &String| match heading.strip_prefix('>') {
        Some(name) => format!("<th scope=\"col\" class=\"number\">{}</th>", escaped(name)),
        None => format!("<th scope=\"col\">{}</th>", escaped(heading)),
    };
    let names: Vec<String> =
        headings.iter().map(|it| escaped(it.trim_start_matches('>'))).collect();
    let mut rows = String::new();
    for (number, row) in grid.rows.iter().enumerate() {
        if skipped > 0 && grid.opens_group(number) {
            let (width, name) = (headings.len(), escaped(&row[0].text));
            rows += &format!("<tr class=\"group\"><th colspan=\"{width}\">{name}</th></tr>\n");
        }
        rows += "<tr>";
        for ((cell, heading), name) in row[skipped..].iter().zip(headings).zip(&names) {
            add_cell(&mut rows, cell, heading, name);
        }
        rows += "</tr>\n";
    }
    let class = if matches!(grid.layout, Layout::Records(_)) { " class=\"records\"" } else { "" };
    format!(
        "<div class=\"table\"><table{class}>\n<thead><tr>{}</tr></thead>\n<tbody>\n{rows}</tbody>\n</table></div>\n",
        headings.iter().map(heading).collect::<String>()
    )
}

fn cards(grid: &Grid, lead: usize) -> String {
    let card = |row: &Vec<Cell>| {
        let title = row[..lead].iter().map(|it| {
            let class = it.verdict.map_or("", |it| it.word());
            format!("<span class=\"{class}\">{}</span> ", content(it))
        });
        let fields = grid.headings.iter().zip(row).skip(lead).filter(|it| !it.1.text.is_empty());
        let fields = fields.map(|(name, it)| {
            format!("<div><dt>{}</dt><dd>{}</dd></div>\n", escaped(name), content(it))
        });
        format!(
            "<section class=\"card\">\n<h4>{}</h4>\n<dl>\n{}</dl>\n</section>\n",
            title.collect::<String>(),
            fields.collect::<String>()
        )
    };
    grid.rows.iter().map(card).collect()
}

fn content(Cell { text, link, .. }: &Cell) -> String {
    match link {
        Some(link) => format!("<a href=\"{}\">{}</a>", escaped(link), escaped(text)),
        None => escaped(text),
    }
}

/// `name` is the heading as markup.
fn add_cell(rows: &mut String, cell: &Cell, heading: &str, name: &str) {
    let classes = [
        heading.starts_with('>').then_some("number"),
        (cell.text.len() > LONGEST_UNBROKEN).then_some("long"),
        cell.verdict.map(|verdict| verdict.word()),
    ];
    *rows += "<td class=\"";
    for (place, class) in classes.into_iter().flatten().enumerate() {
        rows.extend([if place > 0 { " " } else { "" }, class]);
    }
    rows.extend(["\" data-name=\"", name, "\">", &content(cell), "</td>"]);
}
