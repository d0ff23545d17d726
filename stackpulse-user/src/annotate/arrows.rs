//! Draws jumps as arrows in the margin of a listing.

/// Jumps that find no room in so many columns are not drawn, nor those over more rows.
const MAX_COLUMNS: usize = 6;
const MAX_ROWS: usize = 1000;

const UP: u8 = 1;
const DOWN: u8 = 2;
const LEFT: u8 = 4;
const RIGHT: u8 = 8;
/// By the sides that a cell's lines reach.
const CELLS: [char; 16] =
    [' ', '│', '│', '│', '─', '┘', '┐', '┤', '─', '└', '┌', '├', '─', '┴', '┬', '┼'];

/// The margin of each of `count` rows. `jumps` lead from row to row, and the first get the inner columns.
pub fn draw(count: usize, jumps: &[(usize, usize)]) -> Vec<String> {
    // The column next to the code comes first. Jumps to one row share a column.
    let mut cells = vec![[0; MAX_COLUMNS]; count];
    let mut targets = vec![[None; MAX_COLUMNS]; count];
    let (mut tips, mut width) = (vec![' '; count], 0);
    for &(from, to) in jumps.iter().filter(|(from, to)| from.abs_diff(*to) <= MAX_ROWS) {
        let (top, bottom) = (from.min(to), from.max(to));
        let is_free = |&column: &usize| {
            targets[top..=bottom].iter().all(|row| row[column].is_none_or(|other| other == to))
        };
        let Some(column) = (0..MAX_COLUMNS).find(is_free) else { continue };
        width = width.max(column + 1);
        for row in top..=bottom {
            targets[row][column] = Some(to);
            cells[row][column] |=
                if row > top { UP } else { 0 } | if row < bottom { DOWN } else { 0 };
        }
        for row in [from, to] {
            cells[row][column] |= RIGHT;
            cells[row][..column].iter_mut().for_each(|cell| *cell |= LEFT | RIGHT);
        }
        tips[to] = '>';
        if tips[from] == ' ' {
            tips[from] = '─';
        }
    }
    let margin = |(row, tip): (&[u8; MAX_COLUMNS], char)| {
        let lines = row[..width].iter().rev().map(|&cell| CELLS[usize::from(cell)]);
        lines.chain((width > 0).then_some(tip)).collect()
    };
    cells.iter().zip(tips).map(margin).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrows_nest_cross_and_share_a_target() {
        let margins = draw(6, &[(2, 1), (3, 1), (0, 2), (5, 4)]);
        assert_eq!(margins, ["┌──", "│┌>", "└┼>", " └─", " ┌>", " └─"]);
        assert_eq!(draw(2, &[]), ["", ""]);
    }
}
