// Sets the article, the supplement and the analysis plan from page.json, which
// report/typeset/blocks.py makes of their HTML. A block's `classes` are its tag and its classes
// there. Nothing here may evaluate the page's text, or import a package.
#let source = json("page.json")
#let is-plan = "plan" in source.classes

#let (ink, blue, rust) = (rgb("#16191c"), rgb("#17507a"), rgb("#9a3412"))
#let (grey, hairline) = (rgb("#444c54"), rgb("#c5cbd1"))
#let serif = ("STIXGeneral", "DejaVu Sans")
#let sans = ("DejaVu Sans", "STIXGeneral")
#let mono = ("DejaVu Sans Mono", "DejaVu Sans")
#let (paper-width, paper-height) = source.paper.map(length => length * 1mm)
#let text-width = 170mm // as wide as a figure is drawn
#let (top-margin, bottom-margin) = if is-plan { (17mm, 19mm) } else { (21mm, 19mm) }
#let text-height = paper-height - top-margin - bottom-margin

// Text

#let formats = (
  bold: strong,
  italic: emph,
  superscript: super.with(typographic: false),
  subscript: sub.with(typographic: false),
  code: text.with(font: mono, size: 0.8em),
  run-in: text.with(font: sans, size: 0.82em, fill: blue),
  label: text.with(font: sans, size: 0.82em, weight: "bold", fill: blue),
  evidence: text.with(style: "italic", fill: grey),
  missing: text.with(weight: "bold", fill: rust),
  aside: body => linebreak() + text(size: 0.9em, fill: grey, body),
  index: body => body + h(0.4em),
)

#let set-run(run) = {
  // A word in a box moves to the next line whole, and breaks only if that is too short as well.
  let body = if run.pieces.len() == 1 { [#run.pieces.first()] } else {
    box(run.pieces.map(piece => [#piece]).join(box()))
  }
  for name in run.formats { body = formats.at(name)(body) }
  if run.link in source.anchors {
    link(label(source.anchors.at(run.link)), text(fill: blue, body))
  } else if run.link == "" or run.link.starts-with("#") {
    body
  } else {
    link(run.link, text(fill: blue, body))
  }
}

#let set-runs(runs) = [#for run in runs { if type(run) == str [#run] else { set-run(run) } }]

#let panel(body, fill: none, bar: none) = block(
  width: 100%,
  fill: fill,
  stroke: if bar != none { (left: 2.5pt + bar) },
  inset: (x: 0.75em, y: 0.6em),
  above: 0.9em,
  below: 0.9em,
  body,
)
#let warning = panel.with(fill: rgb("#fbf2ec"), bar: rust)
#let small(size, body) = {
  set text(size: size)
  set par(leading: 0.27em)
  body
}

// The first of a paragraph's classes that is here styles it.
#let paragraphs = (
  kicker: body => block(below: 0.9em, {
    show strong: set text(fill: rust)
    text(font: sans, size: 0.68em, fill: grey, tracking: 0.06em, upper(body))
  }),
  byline: body => block(below: 0.4em, text(size: 1.05em, body)),
  affiliations: body => small(0.85em, text(style: "italic", fill: grey, body)),
  verdict: body => panel(fill: rgb("#eef3f8"), {
    set par(justify: false)
    text(size: 1.08em, body)
  }),
  opened: warning,
  state: panel.with(fill: rgb("#eef3f8"), bar: blue),
  command: panel.with(fill: rgb("#f3f5f7")),
  lead: body => block(sticky: true, above: 0.9em, below: 0.55em, body),
  caption: body => block(sticky: true, below: 0.5em, small(0.9em, body)),
  note: body => block(above: 0.5em, small(0.8em, text(fill: grey, body))),
  dt: body => block(sticky: true, below: 0.4em, strong(body)),
  pre: body => text(font: mono, size: 0.8em, body),
)

#let set-paragraph(node, within) = {
  let body = set-runs(node.runs)
  body = if node.justified { par(justify: true, body) } else { par(body) }
  // In the running text, a lead that followed its table to the next page would leave a gap.
  let classes = node.classes.filter(name => name != "lead" or within != "text")
  let style = paragraphs.keys().find(name => name in classes)
  if style == none { body } else { paragraphs.at(style)(body) }
}

#let set-heading(node) = {
  let body = set-runs(node.runs)
  if node.level > 0 {
    heading(level: node.level, bookmarked: node.level < 3, body)
  } else {
    title(text(size: if "long" in node.classes { 0.7em } else { 1em }, body))
  }
}

#let set-contents(node) = grid(
  columns: (1fr,) * calc.max(node.columns.len(), 1),
  gutter: 2.2em,
  ..node.columns.map(links => {
    let labels = links.map(to => source.anchors.at(to, default: ""))
    labels = labels.filter(name => name in source.headings).map(label)
    set text(size: 0.92em)
    if labels != () { outline(title: none, indent: 1.3em, target: selector.or(..labels)) }
  }),
)

// Tables

#let is-long(node) = node.kind == "table" and node.lines.sum() > 12

#let cell-body(cell) = if type(cell) == str { cell } else {
  let body = set-runs(cell.runs)
  if cell.bold { text(weight: "bold", body) } else { body }
}
#let span(cell) = if type(cell) == str { 1 } else { cell.span }
#let set-cell(cell) = {
  if span(cell) > 1 { table.cell(colspan: cell.span, cell-body(cell)) } else { cell-body(cell) }
}

// Stands above the repeated headings, which may follow a figure at the top of a page.
#let continued(node) = if is-long(node) and node.name != "" and node.start != none {
  place(top + left, dx: -0.45em, dy: -1.8em, context {
    if here().page() > locate(label(node.start)).page() {
      pdf.artifact(box(width: 20em, (formats.label)(node.name + ", continued")))
    }
  })
}

#let set-table(node) = {
  let (rows, numeric, heads) = (node.rows, node.numeric, node.heading_rows)
  let prose = "prose" in node.classes
  let size = if node.size != none { node.size } else if "checklist" in node.classes { 0.8 } else { 0.86 }
  let cells(rows) = rows.join(default: ()).map(set-cell)
  let aligned = numeric.map(is-number => if is-number { right } else { left })
  set text(size: size * 1em)
  set par(leading: 0.2em, justify: false)
  // A row is parted between pages only if it might not fit on one.
  set table.cell(breakable: calc.max(..node.lines) > 20)
  let head = if heads > 0 {
    let headings = rows.slice(0, heads).join().enumerate().map(((at, cell)) => table.cell(
      colspan: span(cell),
      align: bottom,
      inset: (top: 0.45em, bottom: 0.4em),
      if at == 0 { continued(node) } + cell-body(cell),
    ))
    (table.header(..headings, table.hline(stroke: 0.45pt + ink)),)
  }
  let close(rows) = (..cells(rows), table.hline(stroke: 0.8pt + ink))
  // A footer is never parted, so the note takes the last row along to a new page.
  let body = if "note" not in node { close(rows.slice(heads)) } else {
    let note = text(size: 1em / size, set-paragraph(node.note, "group"))
    let cell = table.cell(colspan: numeric.len(), align: left, inset: (top: 0.6em, rest: 0pt), note)
    (..cells(rows.slice(heads, -1)), table.footer(repeat: false, ..close(rows.slice(-1)), cell))
  }
  table(
    columns: node.shares.map(share => share * 1fr),
    align: aligned,
    // Text after numbers is indented, to stand clear of them.
    inset: range(numeric.len()).map(at => (
      left: if at > 0 and numeric.at(at - 1) and not numeric.at(at) { 1.1em } else { 0.45em },
      right: 0.45em,
      top: if prose { 0.48em } else { 0.34em },
      bottom: if prose { 0.38em } else { 0.26em },
    )),
    stroke: if prose { (top: 0.3pt + hairline, rest: none) },
    table.hline(stroke: 0.8pt + ink),
    ..head,
    ..body,
  )
}

#let with-note-in-table(nodes) = {
  let at = nodes.position(node => {
    is-long(node) and node.rows.len() > node.heading_rows and node.lines.last() <= 20
  })
  if at == none or at + 1 == nodes.len() or "note" not in nodes.at(at + 1).classes { return nodes }
  (..nodes.slice(0, at), (..nodes.at(at), note: nodes.at(at + 1)), ..nodes.slice(at + 2))
}

// Figures

#let set-picture(node, tallest) = layout(room => {
  let picture = image.with(node.file, alt: if node.alt != "" { node.alt })
  let own = measure(if node.pixels == none { picture() } else { picture(width: node.pixels * 0.75pt) })
  picture(width: own.width * calc.min(1, room.width / own.width, tallest / own.height))
})

// Blocks that hold blocks. `within` says where they are: figures float only in the running text.

#let is-figure(node) = node.kind == "figure"

#let set-blocks(nodes, within) = for (at, node) in nodes.enumerate() {
  let (kind, classes) = node
  let before = none
  let body = if kind == "paragraph" {
    set-paragraph(node, within)
  } else if kind == "heading" {
    set-heading(node)
  } else if kind == "table" {
    set-table(node)
  } else if kind == "picture" {
    set-picture(node, if within == "tight summary" { 120mm } else { text-height - 50mm })
  } else if kind == "contents" {
    set-contents(node)
  } else if kind == "rule" {
    line(length: 100%, stroke: 0.45pt + hairline)
  } else if kind == "list" {
    let items = node.items.map(item => [#set-blocks(item, "list")])
    if "ul" in classes { list(..items) } else if "references" in classes {
      small(0.85em, enum(start: node.start, spacing: 0.5em, ..items))
    } else { enum(start: node.start, ..items) }
  } else if kind == "figure" {
    let (captions, rest) = (true, false).map(wanted => {
      node.blocks.filter(part => ("figcaption" in part.classes) == wanted)
    })
    figure(
      [#set-blocks(rest, within)],
      caption: if captions != () { small(0.9em, set-blocks(captions, "caption")) },
    )
  } else if kind == "summary" {
    let tight = "tight" in classes
    set text(size: if tight { 9.2pt } else { 9.9pt })
    set par(leading: 0.3em, spacing: 0.8em, justify: true)
    show figure: set block(spacing: 1.1em)
    show heading: set block(above: 0.8em)
    set-blocks(node.blocks, if tight { "tight summary" } else { "summary" })
    pagebreak(weak: true)
  } else {
    let parts = set-blocks(with-note-in-table(node.blocks), "group")
    if "header" in classes {
      block(width: 100%, stroke: (bottom: 0.9pt + ink), inset: (bottom: 0.7em), below: 1em, parts)
    } else if "alerts" in classes {
      warning({
        set par(spacing: 0.55em)
        parts
      })
    } else if "blockquote" in classes {
      pad(x: 2em, parts)
    } else if "together" in classes {
      block(breakable: false, above: 1.6em, parts)
    } else if node.blocks.any(is-long) {
      // It starts on this page only if there is room for its title and a few rows.
      before = block(height: 11em, breakable: false, above: 1.5em, below: 0pt) + v(-11em)
      block(width: 100%, above: 0pt, below: 1.5em, parts)
    } else {
      block(width: 100%, breakable: "table" not in classes, spacing: 1.5em, parts)
    }
  }
  // A section's figures are all set before the next section begins.
  if kind == "heading" and node.level == 1 and within == "text" { place.flush() }
  before
  if "label" in node { body = [#body#label(node.label)] }
  // The label floats with its figure, so that a link leads to where the figure is printed.
  let floats = kind == "figure" and within == "text" and "label" in node
  // It heads a page, but the first must not come above the heading of the Results.
  if floats {
    let first = if nodes.filter(is-figure).len() > 1 { auto } else { bottom }
    place(if at == nodes.position(is-figure) { first } else { top }, float: true, body)
  } else { body }
}

// The document

#set document(title: source.title, author: source.authors, date: none)
#set page(
  width: paper-width,
  height: paper-height,
  margin: (x: (paper-width - text-width) / 2, top: top-margin, bottom: bottom-margin),
  header-ascent: 45%,
  header: context {
    set text(fill: grey)
    if here().page() > 1 { text(size: 8pt, style: "italic", source.short_title) }
    h(1fr)
    text(font: sans, size: 6.5pt, source.stamp)
  },
  footer: context {
    set text(size: 8.5pt, fill: grey)
    text(font: mono, size: 6.5pt, source.footer)
    h(1fr)
    counter(page).display("1 of 1", both: true)
    if source.footer == "" { h(1fr) }
  },
)
#set text(
  font: serif,
  size: if "brief" in source.classes { 8.6pt } else { 10.3pt },
  fill: ink,
  lang: source.language,
  hyphenate: false, // it would break the names of genes and drugs
  overhang: false,
  top-edge: 0.74em,
  bottom-edge: -0.26em,
)
#set par(leading: 0.34em, spacing: 0.9em)
#set list(indent: 0.2em, body-indent: 0.55em, spacing: 0.6em, marker: text(fill: blue, "•"))
#set enum(spacing: 0.6em)
#set place(clearance: 2.2em)
#set figure(numbering: none, gap: 0.7em)
#show figure.caption: set align(left)
#show figure.caption: caption => block(width: 100%, caption.body)
#show title: set text(size: if is-plan { 16pt } else { 19pt })
#show title: set par(leading: 0.14em, justify: false)
#show title: set block(above: 0.5em, below: 0.45em)
#show heading: set text(font: sans)
#show heading: set block(above: 1.7em, below: 0.75em)
#show heading.where(level: 1): set text(size: if is-plan { 0.7em } else { 0.79em }, fill: blue)
#show heading.where(level: 2): set text(size: 0.73em)
#show heading.where(level: 3): set text(size: 0.72em, fill: blue)
#set outline.entry(fill: repeat(gap: 0.2em, text(fill: grey, ".")))
#show outline.entry: set block(spacing: 0.45em)

#set-blocks(source.blocks, "text")
#context [#metadata(counter(page).final().first())<pages>]
