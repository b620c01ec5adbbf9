use super::Format;
use super::blocks::{Document, Grid, Layout};
use super::chart::{Chart, Point, Shape};
use super::html::html_body;

const MARKUP: &str = "<i>\"x\"|[y](z)\n# *a*";

fn marked_up() -> Document {
    let mut document = Document::new(MARKUP);
    document.heading(MARKUP);
    document.subheading(MARKUP);
    document.paragraph(MARKUP);
    document.warning(MARKUP);
    document.list([MARKUP]);
    for (layout, columns) in [
        (Layout::Columns, 2),
        (Layout::Grouped, 2),
        (Layout::Records(1), 2),
        (Layout::Records(1), 12),
    ] {
        let mut grid = Grid::new(layout, &vec![MARKUP; columns]);
        grid.row(vec![MARKUP; columns]);
        document.table(grid);
    }
    document.charts([Shape::Bars, Shape::Intervals, Shape::Trend].map(|shape| Chart {
        shape,
        title: MARKUP.into(),
        axis: MARKUP.into(),
        points: vec![Point { remark: MARKUP.into(), ..Point::new(MARKUP, 100.0, None) }],
    }));
    document
}

#[test]
fn text_stays_text_in_every_place_and_format() {
    let page = marked_up().written_as(Format::Html);
    assert!(
        page.contains("&lt;i&gt;") && !page.contains("<i>") && !page.contains("\"x\""),
        "{page}"
    );
    let markdown = marked_up().written_as(Format::Markdown);
    let rest = markdown.replace("\\<i\\>\"x\"\\|\\[y\\](z) \\# \\*a\\*", "");
    assert!(rest.len() < markdown.len() && !rest.contains(['x', 'y', 'z']), "{markdown}");
}

#[test]
fn no_number_puts_a_mark_outside_its_chart() {
    let place = regex::Regex::new(r#" c?[xy][12]?="([^"]*)""#).unwrap();
    let values = [0.0, -5.0, 1e-100, 100.0, 1e100, f64::INFINITY];
    for shape in [Shape::Bars, Shape::Intervals, Shape::Trend] {
        for (one, other) in values.into_iter().flat_map(|one| values.map(|other| (one, other))) {
            let points = vec![
                Point::new("a", one, Some([None, Some(one + 1.0)])),
                Point::new("b", other, None),
            ];
            let mut document = Document::new("");
            document.charts([Chart { shape, title: String::new(), axis: String::new(), points }]);
            let svg = html_body(&document, "");
            let places: Vec<f64> =
                place.captures_iter(&svg).map(|it| it[1].parse().unwrap()).collect();
            assert!(
                !places.is_empty() && places.iter().all(|it| (0.0..1000.0).contains(it)),
                "{svg}"
            );
            assert!(!svg.contains("NaN") && !svg.contains("inf"), "{svg}");
        }
    }
}
