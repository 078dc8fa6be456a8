//! The lines between a mosaic's regions. A region is the boxes with one label that are joined by their sides.

use super::lattice::{Frame, Point};
use super::mosaic::{Mosaic, Node};

/// A line between two regions, from one junction to the next, or all round one region.
pub(super) struct Arc {
    pub(super) vertices: Vec<Vertex>,
    /// The regions on its left and right, each as the index of one of its nodes. Outside the frame there is none.
    pub(super) sides: [Option<u32>; 2],
    /// The directions in which it leaves its first and its last vertex, before it is straightened.
    pub(super) headings: [[i8; 2]; 2],
}

#[derive(Clone, Copy)]
pub(super) struct Vertex {
    pub(super) at: Point,
    /// How far from here the true border may be, in radians.
    pub(super) doubt: f32,
}

/// What two boxes share.
struct Segment {
    ends: [Point; 2],
    /// The nodes on its left and right.
    sides: [Option<u32>; 2],
    doubt: f32,
}

/// Sets that are joined one pair at a time.
#[derive(Default)]
pub(super) struct Unions(Vec<u32>);

impl Unions {
    pub(super) fn add(&mut self) -> u32 {
        self.0.push(self.0.len() as u32);
        self.0.len() as u32 - 1
    }

    pub(super) fn find(&mut self, mut member: u32) -> u32 {
        while self.0[member as usize] != member {
            let above = self.0[self.0[member as usize] as usize];
            (self.0[member as usize], member) = (above, above);
        }
        member
    }

    pub(super) fn join(&mut self, one: u32, other: u32) {
        let (one, other) = (self.find(one), self.find(other));
        self.0[one.min(other) as usize] = one.max(other);
    }
}

pub(super) fn trace(mosaic: &Mosaic) -> Vec<Arc> {
    let (nodes, root) = (&mosaic.nodes[..], mosaic.nodes.len() as u32 - 1);
    let mut seams = Seams { nodes, regions: Unions((0..=root).collect()), segments: Vec::new() };
    let [low, high] = mosaic.frame;
    for axis in [0, 1] {
        let span = [low[1 - axis], high[1 - axis]];
        seams.along(axis, low[axis], span, [None, Some(root)]);
        seams.along(axis, high[axis], span, [Some(root), None]);
    }
    seams.within(root, mosaic.frame);
    let Seams { mut regions, mut segments, .. } = seams;
    for segment in &mut segments {
        segment.sides = segment.sides.map(|side| side.map(|node| regions.find(node)));
    }
    join(&segments)
}

struct Seams<'a> {
    nodes: &'a [Node],
    regions: Unions,
    segments: Vec<Segment>,
}

impl Seams<'_> {
    fn within(&mut self, node: u32, frame: Frame) {
        let Node::Halved { axis, at, halves } = self.nodes[node as usize] else { return };
        let (axis, mut lower, mut upper) = (usize::from(axis), frame, frame);
        (lower[1][axis], upper[0][axis]) = (at, at);
        self.along(
            axis,
            at,
            frame.map(|corner| corner[1 - axis]),
            [Some(halves), Some(halves + 1)],
        );
        self.within(halves, lower);
        self.within(halves + 1, upper);
    }

    /// Follows a `span` of the line where `axis` has the value `line`, between a lower and an upper node.
    fn along(&mut self, axis: usize, line: u32, span: [u32; 2], nodes: [Option<u32>; 2]) {
        let mut leaves = [None; 2];
        for side in [0, 1] {
            let with =
                |node: u32| [0, 1].map(|own| if own == side { Some(node) } else { nodes[own] });
            match nodes[side].map(|node| self.nodes[node as usize]) {
                Some(Node::Halved { axis: own, halves, .. }) if usize::from(own) == axis => {
                    return self.along(axis, line, span, with(halves + u32::from(side == 0)));
                }
                Some(Node::Halved { at, halves, .. }) => {
                    let parts = [[span[0], span[1].min(at)], [span[0].max(at), span[1]]];
                    for (half, part) in (halves..).zip(parts).filter(|(_, part)| part[0] < part[1])
                    {
                        self.along(axis, line, part, with(half));
                    }
                    return;
                }
                Some(Node::Leaf { label, doubt }) => leaves[side] = Some((label, doubt)),
                None => {}
            }
        }
        let doubt = match (leaves, nodes) {
            ([Some(lower), Some(upper)], [Some(one), Some(other)]) if lower.0 == upper.0 => {
                return self.regions.join(one, other);
            }
            ([Some(lower), Some(upper)], _) => lower.1.min(upper.1),
            _ => 0.0,
        };
        // The lower node is on the left of a line that runs north, or west.
        let ends = match axis {
            0 => [[line, span[0]], [line, span[1]]],
            _ => [[span[1], line], [span[0], line]],
        };
        let doubt = if doubt.is_finite() { doubt } else { 0.0 };
        self.segments.push(Segment { ends, sides: nodes, doubt });
    }
}

/// An end is twice its segment's index, plus one for the second.
fn join(segments: &[Segment]) -> Vec<Arc> {
    let point = |end: usize| segments[end / 2].ends[end % 2];
    let packed = |[x, y]: Point| u64::from(x) << 32 | u64::from(y);
    let mut ends = Vec::from_iter((0..2 * segments.len()).map(|end| (packed(point(end)), end)));
    ends.sort_unstable();
    // Where just two ends meet, one leads on to the other. Any other point is a junction.
    let mut partners = vec![None; ends.len()];
    for meeting in ends.chunk_by(|a, b| a.0 == b.0) {
        if let [(_, one), (_, other)] = *meeting {
            (partners[one], partners[other]) = (Some(other), Some(one));
        }
    }
    let heading = |end: usize| [0, 1].map(|axis| point(end ^ 1)[axis].cmp(&point(end)[axis]) as i8);
    let (mut is_used, mut arcs) = (vec![false; segments.len()], Vec::new());
    // A loop with no junction starts at its lowest point, which is a corner.
    let in_order = ends.iter().map(|&(_, end)| end);
    for first in in_order.clone().filter(|&end| partners[end].is_none()).chain(in_order) {
        if is_used[first / 2] {
            continue;
        }
        let (mut vertices, mut end) = (vec![Vertex { at: point(first), doubt: 0.0 }], first);
        let mut doubt = f32::INFINITY;
        loop {
            is_used[end / 2] = true;
            doubt = doubt.min(segments[end / 2].doubt);
            let Some(next) = partners[end ^ 1].filter(|&next| next != first) else { break };
            if heading(next) != heading(end) {
                let doubt = std::mem::replace(&mut doubt, f32::INFINITY);
                vertices
                    .push(Vertex { at: point(next), doubt: doubt.min(segments[next / 2].doubt) });
            }
            end = next;
        }
        vertices.push(Vertex { at: point(end ^ 1), doubt: 0.0 });
        let sides = [0, 1].map(|side| segments[first / 2].sides[side ^ (first % 2)]);
        arcs.push(Arc { vertices, sides, headings: [heading(first), heading(end ^ 1)] });
    }
    arcs
}
