/** Buttons that answer the kernel's own question. A saved notebook has no question, and so no buttons. */

import { CodeCell } from '@jupyterlab/cells';
import { INotebookTracker, NotebookActions } from '@jupyterlab/notebook';
import { IStdin, OutputArea } from '@jupyterlab/outputarea';
import { Button, ReactWidget } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';
import React from 'react';

import { KernelConnection } from './kernel-connection';
import { Reply } from './protocol';

const BUTTONS: { reply: Reply; text: string; style: string }[] = [
  { reply: 'yes', text: 'Allow', style: 'jp-mod-accept' },
  { reply: 'always', text: 'Always', style: 'jp-mod-reject' },
  { reply: 'no', text: 'Deny', style: 'jp-mod-warn' },
];

function offerButtons(this: KernelConnection, area: OutputArea, box: IStdin): void {
  const replies = this.repliesOffered(area.future.msg.header.msg_id);
  const offered = BUTTONS.filter(({ reply }) => replies.includes(reply));
  const input = box.node.querySelector('input');
  if (!input || offered.length === 0) {
    return;
  }
  const answer = (reply: Reply) => {
    input.value = reply;
    input.dispatchEvent(new KeyboardEvent('keydown', { key: 'Enter' }));
  };
  const buttons = ReactWidget.create(
    <div className="ji-approval" role="group" aria-label="Allow this?">
      {offered.map(({ reply, text, style }) => (
        <Button
          key={reply}
          className={`jp-mod-styled ${style}`}
          onClick={() => answer(reply)}
          data-lm-suppress-shortcuts="true"
        >
          {text}
        </Button>
      ))}
    </div>,
  );
  box.node.append(buttons.node);
  buttons.processMessage(Widget.Msg.UpdateRequest);
  // JupyterLab leaves the box of a question that was interrupted, and the kernel would take its reply for the next.
  const close = () => {
    buttons.node.remove();
    input.disabled = true;
  };
  area.future.done.then(close, close);
  box.disposed.connect(() => buttons.processMessage(Widget.Msg.BeforeDetach));
}

export function addApprovalButtons(notebooks: INotebookTracker): void {
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const panel = notebooks.find(candidate => candidate.content === notebook);
    if (panel && cell instanceof CodeCell) {
      cell.outputArea.inputRequested.connect(offerButtons, KernelConnection.of(panel));
    }
  });
}
