/** Shows an answer's requests and replies. */

import { Clipboard, Dialog, showDialog } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

export function showWire(text: string): void {
  const body = new Widget({ node: document.createElement('pre') });
  body.addClass('ji-wire');
  body.node.textContent = text;
  body.node.tabIndex = 0;
  void showDialog({
    title: 'Requests and replies',
    body,
    buttons: [Dialog.cancelButton({ label: 'Close' }), Dialog.okButton({ label: 'Copy' })],
    defaultButton: 0,
  }).then(({ button }) => button.accept && Clipboard.copyToSystem(text));
}
