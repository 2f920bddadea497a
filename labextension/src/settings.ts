/** The values of `schema/plugin.json`. */

import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { Signal } from '@lumino/signaling';

export class Settings {
  markStale = true;
  offerFix = true;
  notifyJobs = true;
  completeReferences = true;
  readonly changed = new Signal<this, void>(this);

  follow(stored: ISettingRegistry.ISettings): void {
    const read = () => {
      Object.assign(this, stored.composite);
      this.changed.emit();
    };
    stored.changed.connect(read);
    read();
  }
}
