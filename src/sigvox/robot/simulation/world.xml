<mujoco model="scanner">
  <compiler angle="radian"/>
  <size memory="200K"/>
  <!-- The default pyramidal cone makes contact far stiffer at the friction of gel. The servos carry the arm's weight. -->
  <option timestep="{tick}" integrator="implicitfast" cone="elliptic" impratio="100" gravity="0 0 0"/>
  <default>
    <geom type="capsule" contype="0" conaffinity="0" rgba="0.62 0.68 0.75 1"/>
    <joint armature="3"/>
    <position kp="{kp}" kv="{kv}"/>
  </default>
  <worldbody>
    <body mocap="true"><geom name="clutter0" type="box" size="0.04 0.025 0.02"/></body>
    <body mocap="true"><geom name="clutter1" type="ellipsoid" size="0.03 0.05 0.025"/></body>
    <body mocap="true"><geom name="clutter2" size="0.015" fromto="-0.05 -0.03 0 0.05 0.03 0"/></body>
    <body mocap="true"><geom name="forearm" size="0.046" fromto="0 -0.25 0 0 0.16 0"/></body>
    <body pos="0 {base} {shoulder}" euler="0 0 -1.5707963267948966">
      <joint name="base" axis="0 0 1"/>
      <geom size="0.06" fromto="0 0 -{shoulder} 0 0 0" mass="4"/>
      <body>
        <joint name="shoulder" axis="0 -1 0"/>
        <geom size="0.045" fromto="0 0 0 {upper} 0 0" mass="8"/>
        <body pos="{upper} 0 0">
          <joint name="elbow" axis="0 -1 0"/>
          <geom size="0.035" fromto="0 0 0 {fore} 0 0" mass="2.5"/>
          <body pos="{fore} 0 0">
            <joint name="pitch" axis="0 -1 0"/>
            <geom size="0.03" fromto="0 -0.015 0 0 0.015 0" mass="1.2"/>
            <body>
              <joint name="roll" axis="1 0 0"/>
              <geom size="0.026" fromto="0 0 0 0 0 -0.09" mass="1.2"/>
              <body pos="0 0 -{tool}">
                <joint name="twist" axis="0 0 1"/>
                <geom size="0.018" fromto="0 0 0.14 0 0 0.05" mass="0.4" rgba="0.95 0.95 0.92 1"/>
                <body name="tip">
                  <geom name="tip" type="sphere" size="0.022" pos="0 0 0.022" mass="0.002" rgba="0.1 0.1 0.12 1"/>
                  <site name="tip"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="phantom">
      <joint type="slide" axis="1 0 0"/>
      <joint type="slide" axis="0 1 0"/>
      <joint type="slide" axis="0 0 1"/>
      <geom name="phantom" type="{geom}" size="{size}" zaxis="{axis}" mass="10000"/>
    </body>
  </worldbody>
  <contact><pair geom1="tip" geom2="phantom" condim="3" solimp="{softness} {softness} 0.001"/></contact>
  <actuator>
    <position joint="base"/><position joint="shoulder"/><position joint="elbow"/>
    <position joint="pitch"/><position joint="roll"/><position joint="twist"/>
  </actuator>
  <sensor><force site="tip"/></sensor>
</mujoco>
