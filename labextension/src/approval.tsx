/** Buttons that answer the kernel's own question. A saved notebook has no question, and so no buttons. */

import { CodeCell } from '@jupyterlab/cells';
import { NotebookActions } from '@jupyterlab/notebook';
import { IStdin, OutputArea } from '@jupyterlab/outputarea';
import { Button, ReactWidget } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';
import React from 'react';

const REPLIES = [
  { offer: '[y]es', reply: 'yes', text: 'Allow', style: 'jp-mod-accept' },
  { offer: '[a]lways', reply: 'always', text: 'Always', style: 'jp-mod-reject' },
  { offer: '[n]o', reply: 'no', text: 'Deny', style: 'jp-mod-warn' },
];

function offerButtons(area: OutputArea, box: IStdin): void {
  const prompt = box.node.textContent ?? '';
  const input = box.node.querySelector('input');
  if (!input || !prompt.startsWith('Allow? [y]es')) {
    return;
  }
  const answer = (reply: string) => {
    input.value = reply;
    input.dispatchEvent(new KeyboardEvent('keydown', { key: 'Enter' }));
  };
  const buttons = ReactWidget.create(
    <div className="ji-approval" role="group" aria-label="Allow this?">
      {REPLIES.filter(({ offer }) => prompt.includes(offer)).map(({ reply, text, style }) => (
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

export function addApprovalButtons(): void {
  NotebookActions.executionScheduled.connect((_, { cell }) => {
    if (cell instanceof CodeCell) {
      cell.outputArea.inputRequested.connect(offerButtons);
    }
  });
}
