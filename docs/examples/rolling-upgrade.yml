# A rolling upgrade that stops at the first node that comes back worse, with the cause as the task's output.
# upgrade.yml, beside this file, holds your own tasks. With reboot=false it restarts only the kubelet.
# The drain stops at a pod with an emptyDir volume, unless delete_emptydir_data allows that data to go.
# A node that has failed stays cordoned, and keeps its baseline for the next run. Remove that file to accept the node as it is.
- hosts: workers
  serial: 1
  become: true
  gather_facts: false
  vars:
    baseline: /root/nodeready-before-upgrade.json
  tasks:
    - name: Refuse to begin on a broken node
      ansible.builtin.command: nodeready wait --upgrade --output summary
      changed_when: false
    - name: Save the baseline
      ansible.builtin.command: {cmd: "nodeready check --record {{ baseline }} --output brief", creates: "{{ baseline }}"}
    - name: Hold off alerts, taints and repairs
      ansible.builtin.command: nodeready maintenance --for 1h --reason upgrade
    - name: Drain
      ansible.builtin.command: kubectl drain {{ inventory_hostname }} --ignore-daemonsets --delete-emptydir-data={{ delete_emptydir_data | default(false) | bool | lower }}
      delegate_to: "{{ groups.control_plane[0] }}"
    - name: Upgrade
      ansible.builtin.include_tasks: upgrade.yml
    - name: Reboot
      ansible.builtin.reboot:
      when: reboot | default(true) | bool
    - name: Restart the kubelet
      ansible.builtin.systemd: {name: kubelet, state: restarted, daemon_reload: true}
      when: not reboot | default(true) | bool
    - name: Wait until the node is no worse than before
      ansible.builtin.command: nodeready wait --baseline {{ baseline }} --timeout {{ ready_timeout | default('10m') }} --output summary
      changed_when: false
    - name: Uncordon
      ansible.builtin.command: kubectl uncordon {{ inventory_hostname }}
      delegate_to: "{{ groups.control_plane[0] }}"
    - name: End the maintenance
      ansible.builtin.command: nodeready maintenance --end --reason upgrade
    - name: Remove the baseline
      ansible.builtin.file: {path: "{{ baseline }}", state: absent}
