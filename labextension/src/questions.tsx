/** The kernel's questions and corrections, shown in a cell. They are not outputs, so no notebook saves them. */

import { Cell } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { MimeModel } from '@jupyterlab/rendermime';
import { Button, ReactWidget } from '@jupyterlab/ui-components';
import { Panel, PanelLayout, Widget } from '@lumino/widgets';
import React, { useState } from 'react';

import { Question, Reply } from './protocol';

const BUTTONS: { reply: Reply; text: string; style: string }[] = [
  { reply: 'yes', text: 'Allow', style: 'jp-mod-accept' },
  { reply: 'always', text: 'Always', style: 'jp-mod-reject' },
  { reply: 'no', text: 'Deny', style: 'jp-mod-warn' },
];

const button = (text: string, style: string, press: () => void) => (
  <Button key={text} className={`jp-mod-styled ${style}`} onClick={press}>
    {text}
  </Button>
);

function TextReply({ label, send }: { label: string; send: (text: string) => void }): React.JSX.Element {
  const [text, setText] = useState('');
  return (
    <>
      <input
        className="jp-mod-styled"
        aria-label={label}
        placeholder={label}
        autoFocus
        onChange={event => setText(event.target.value)}
        onKeyDown={event => event.key === 'Enter' && !event.nativeEvent.isComposing && send(text)}
      />
      {button('Send', 'jp-mod-accept', () => send(text))}
    </>
  );
}

function Replies({
  replies,
  answer,
}: {
  replies: Reply[];
  answer: (text: string) => void;
}): React.JSX.Element {
  const [explaining, setExplaining] = useState(false);
  if (!replies.length) {
    return <TextReply label="Your answer" send={answer} />;
  }
  if (explaining) {
    return <TextReply label="Why not? The model is told" send={reason => answer(`no: ${reason}`)} />;
  }
  return (
    <>
      {BUTTONS.filter(({ reply }) => replies.includes(reply)).map(({ reply, text, style }) =>
        button(text, style, () => answer(reply)),
      )}
      {button('Deny with a reason', 'jp-mod-reject', () => setExplaining(true))}
    </>
  );
}

/** A view of its own, so that the cell's text and its undo stay untouched until the user agrees. */
function diff(before: string, after: string): Widget {
  const widget = new Widget();
  widget.addClass('ji-diff');
  void import('./diff').then(({ drawDiff }) => {
    const view = drawDiff(widget.node, before, after);
    widget.disposed.connect(() => view.destroy());
  });
  return widget;
}

function show(
  panel: NotebookPanel,
  cell: Cell,
  parts: Widget[],
  label: string,
  controls: React.JSX.Element,
): Widget {
  const box = new Panel();
  box.addClass('ji-question');
  box.node.dataset.lmSuppressShortcuts = 'true';
  const group = (
    <div className="ji-approval" role="group" aria-label={label}>
      {controls}
    </div>
  );
  [...parts, ReactWidget.create(group)].forEach(part => box.addWidget(part));
  const { content } = panel;
  const reveal = async () => {
    if (!cell.inViewport || cell.isPlaceholder()) {
      await content.scrollToItem(content.widgets.indexOf(cell), 'center').catch(() => null);
    }
    await cell.ready;
    if (!box.isDisposed) {
      (cell.layout as PanelLayout).addWidget(box);
      requestAnimationFrame(
        () => content.mode === 'command' && box.node.scrollIntoView({ block: 'nearest' }),
      );
    }
  };
  void reveal();
  return box;
}

export function showQuestion(
  panel: NotebookPanel,
  cell: Cell,
  question: Question,
  answer: (text: string) => void,
): Widget {
  const text = panel.content.rendermime.createRenderer('text/markdown');
  void text.renderModel(new MimeModel({ data: { 'text/markdown': question.markdown }, trusted: false }));
  const parts = question.edit ? [text, diff(cell.model.sharedModel.getSource(), question.edit[1])] : [text];
  return show(panel, cell, parts, 'Allow this?', <Replies replies={question.replies} answer={answer} />);
}

const corrections = new WeakMap<Cell, Widget>();

/** It goes when the user edits the cell, since its diff would then be out of date. */
export function showCorrection(panel: NotebookPanel, cell: Cell, source: string, apply: () => void): void {
  corrections.get(cell)?.dispose();
  const { sharedModel } = cell.model;
  const close = () => box.dispose();
  const controls = (
    <>
      {button('Apply the correction', 'jp-mod-accept', apply)}
      {button('Dismiss', 'jp-mod-reject', close)}
    </>
  );
  const box = show(panel, cell, [diff(sharedModel.getSource(), source)], 'Apply this correction?', controls);
  sharedModel.changed.connect((_, change) => change.sourceChange && close(), box);
  corrections.set(cell, box);
}
