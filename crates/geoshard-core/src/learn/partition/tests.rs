use super::{Graph, level, split};

fn lattice(side: u32) -> Graph {
    let across = (0..side * side).filter(|node| node % side > 0).map(|node| (node - 1, node, 1));
    let down = (side..side * side).map(|node| (node - side, node, 1));
    Graph::from_edges(&vec![1; (side * side) as usize], &Vec::from_iter(across.chain(down)))
}

#[test]
fn a_lattice_is_cut_nearly_as_well_as_by_straight_lines() {
    let graph = lattice(64);
    let parts = graph.contract(&split(&graph, &[1.0; 16], 0.03), 16);
    assert!(parts.loads.iter().all(|&load| load <= 265), "{:?}", parts.loads);
    assert!(parts.total_weight() <= 6 * 64 * 5 / 4, "{}", parts.total_weight());
}

#[test]
fn clusters_are_found_whatever_the_order_of_their_nodes() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut edges = Vec::from_iter((0..20_000).map(|_| {
        let node = rng.u32(..3000);
        (node, rng.u32(..500) * 6 + node % 6, 100)
    }));
    edges.extend((1..3000).map(|node| (node - 1, node, 1)));
    let graph = Graph::from_edges(&[1; 3000], &edges);
    let parts = split(&graph, &[1.0, 2.0, 3.0], 0.02);
    assert!((6..3000).all(|node| parts[node] == parts[node - 6]));
    assert_eq!(graph.contract(&parts, 3).loads, [500, 1000, 1500]);
}

#[test]
fn graphs_with_no_edges_or_too_few_nodes_are_split_too() {
    let graph = Graph::from_edges(&[1; 400], &[]);
    assert_eq!(graph.contract(&split(&graph, &[1.0; 4], 0.0), 4).loads, [100; 4]);
    let parts = split(&Graph::from_edges(&[5, 5], &[(0, 1, 1)]), &[1.0; 7], 0.0);
    assert!(parts[0] != parts[1] && parts.iter().all(|&part| part < 7));
}

#[test]
fn levelling_fills_an_empty_part_in_one_piece() {
    let (graph, mut parts) = (lattice(32), vec![0; 1024]);
    level(&graph, &mut parts, &[768, 256]);
    let parts = graph.contract(&parts, 2);
    assert_eq!(parts.loads, [768, 256]);
    assert!(parts.total_weight() <= 48, "{}", parts.total_weight());
}
